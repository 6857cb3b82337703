"""This package runs Hugging Face models on this machine, through transformers.

A run's prompts repeat each other heavily: they share their instructions, many cases share one memory, and each trial of
an agent loop extends the one before. So the engine keeps all prompts in a prefix tree, and computes each distinct token
once. Read `model` first for the outline, and then `tree`, `attention` and `engine` for that idea.

- `model` has `LocalModel`, which turns each request into a job for an engine.
- `settings` has the defaults of an `hf:` model, and checks the user's own settings.
- `checkpoint` finds, identifies and loads the weights and the tokenizer.
- `network` names the transformers types that the other modules use.
- `chat` writes a request as text, with the model's chat template.
- `spellings` builds a tree of the tokens with which a reply can spell each answer.
- `readouts` turns logits into a reply, by sampling or as exact probabilities.
- `tree` is the prefix tree, which gives each distinct token a slot in the key-value cache.
- `attention` runs a forward pass over nodes of that tree.
- `engine` decides which tokens go into each forward pass.
- `compatibility` checks whether a model can be run on the tree.
- `capacity` works out whether a model fits in RAM or on the GPU, and how large its cache can be.
- `cpu` speeds up float32 models on a CPU.
- `threads` imports torch with settings that suit a busy machine. Call its `load_torch` before importing the others.
"""
