"""These helpers build tiny random checkpoints, with a real tokenizer and chat template, without any download."""

from functools import cache

import tokenizers
import torch
import transformers

import lib

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@cache
def _tokenizer_json():
    """Train a small tokenizer on the routing task's prompts."""
    rows = lib.run("ref:random", lib.design("quick", seeds=1, only="fixed"))
    core = tokenizers.ByteLevelBPETokenizer()
    core.train_from_iterator([*rows.system, *rows.prompt], 480, special_tokens=["<|im_start|>", "<|im_end|>"])
    return core.to_str()


def save_tiny(folder, kind="Qwen3", template=CHATML, **changes):
    """Save a two-layer model of this architecture in the folder, with any changes to its config. Return the folder."""
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(_tokenizer_json()),
        eos_token="<|im_end|>",
        chat_template=template,
    )
    sizes = {
        "vocab_size": len(tokenizer), "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2,
        "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": 4096,
        "eos_token_id": tokenizer.eos_token_id, "bos_token_id": None, "pad_token_id": None,
        "initializer_range": 0.3,  # large enough that every earlier token moves the logits
    }  # fmt: skip
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(**(sizes | changes))
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


class PlainForwardPass:
    """Plain computes expected values without our engine, with transformers' own forward pass on each whole prompt."""

    def __init__(self, name, **options):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.network = transformers.AutoModelForCausalLM.from_pretrained(name, **({"dtype": torch.float32} | options))

    def ids(self, row):
        """Return the token ids of a saved call's prompt."""
        messages = [{"role": "system", "content": row.system}, {"role": "user", "content": row.prompt}]
        return self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)

    @torch.no_grad()
    def next_token(self, ids, temperature=1.0):
        """Return the probability of each token after these ids."""
        return (self.network(torch.tensor([ids])).logits[0, -1].double() / temperature).softmax(0)

    def constrained(self, row, choices):
        """Return each answer's probability under constrained decoding, with one spelling of each answer."""
        end = self.tokenizer.eos_token_id
        spellings = {choice: [*self.tokenizer.encode(choice, add_special_tokens=False), end] for choice in choices}
        next_token_after = cache(lambda start: self.next_token([*self.ids(row), *start]))
        probs = dict.fromkeys(choices, 1.0)
        for choice, tokens in spellings.items():
            for i, token in enumerate(tokens):
                allowed = sorted({other[i] for other in spellings.values() if other[:i] == tokens[:i]})
                if len(allowed) > 1:
                    distribution = next_token_after(tuple(tokens[:i]))
                    probs[choice] *= float(distribution[token] / distribution[allowed].sum())
        return probs
