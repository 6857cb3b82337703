"""This module names the transformers types that the package uses.

They are imported only for type checkers. Importing the model classes takes seconds, and a cost estimate needs none.
"""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import transformers

Network: TypeAlias = "transformers.PreTrainedModel"  # the neural network, as opposed to this project's `Model`
NetworkConfig: TypeAlias = "transformers.PreTrainedConfig"
