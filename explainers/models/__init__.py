"""Convert a user's model to the `Model` interface that the explanation methods use.

A `Family` adapts one library's models. `validation.convert_and_validate` uses it to build a `TreeModel` if the model
can be represented as a `Forest`, and a `BlackBox` otherwise. Importing this package registers the built-in families.
"""

from explainers.models import families

__all__ = ["families"]
