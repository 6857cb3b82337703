"""This package makes the calls of a study: it finds which are missing, estimates their cost, sends them and saves them.

Read `steps` first, which gives the order of a run. These terms are used throughout:

- A question (`PreparedCase`) is one case to ask, with the memory that it is shown under one condition.
- `k` is the size of a fixed memory. It is None in the agent loop, where each answer joins the later memories.
- A series is all the saved calls of one model with the same task, prompt and settings.
- A slot is a question's place in its series: the experiment, seed, condition, memory size and trial.
- A call id is a hash of the model's settings or the function's version, and of all that it is sent. Slots with the
  same call id share one paid call.
- An agent is a user's Python function. Its store, if it has one, is the object that holds its attempts between calls.
- Under a vote, the model is shown no memory. Similar past attempts then confirm or overrule its answer.
- A study is one test of one model. A search runs several together, one for each memory setting that it compares.

The order of a run:

- `steps` runs the checks before the test, the test itself, and the controls after it.
- `pilot` chooses the first few calls, which show early whether the model's replies are usable.
- `guards` stops a run that would waste money or mix two models.
- `rerun` checks that a Python function is still the agent whose calls were saved.
- `controls` makes the extra calls that check the test itself, with the memories that `control_memories` builds.

From a design to a reply:

- `chains` lists the questions of a design, and follows each agent loop to its first missing call.
- `runner` ties together the model and the saved calls of one series, and finds the missing calls.
- `asker` turns a question into a request, and a reply into an answer.
- `cost_estimate` holds the number of missing calls and their likely cost.
- `scheduler` splits the work into batches of whole seeds that fit under the spending cap.
- `batch` sends the calls of one batch, and handles each reply.

Saving:

- `saved` holds a results folder's calls and its spending cap while a run is going on.
- `record` grades and saves the calls of one series.
- `regrading` decides whether a saved output keeps its saved grade.

Other ways to add calls:

- `prompt_session` asks prompts that the user has written, one at a time.
- `importing` saves the original study's published replies as results.
"""
