"""Doing a prior's recorded steps again, to a fresh one."""

import ast
from collections.abc import Iterable
from typing import Any

from metaprior.common.errors import MetapriorError
from metaprior.priors.operations.likelihoods import error_key, sd_on_link
from metaprior.priors.operations.robust import with_vague_part
from metaprior.priors.prior import Prior
from metaprior.priors.storage import distribution_from_dict

OPERATIONS = ("approximate", "robustify", "update", "predictive")


def replay(prior: Prior, steps: Iterable[str]) -> Prior:
    """Apply recorded steps to a prior that was predicted afresh. Nothing in their text is run."""
    for step in steps:
        try:
            match ast.parse(step, mode="eval").body:
                case ast.Call(ast.Name(name), [], keywords) if name in OPERATIONS:
                    arguments = {str(word.arg): ast.literal_eval(word.value) for word in keywords}
                case _:
                    raise ValueError(step)
            prior = _repeated(prior, name, arguments)
            if not isinstance(prior, Prior):
                raise TypeError(step)
        except MetapriorError:
            raise
        except (SyntaxError, ValueError, TypeError, KeyError, RecursionError, MemoryError):
            raise MetapriorError(
                f"Cannot repeat the step {step[:200]!r}. A step is a call to one of "
                f"{', '.join(OPERATIONS)}, with named arguments."
            ) from None
    return prior


def _repeated(prior: Prior, name: str, arguments: dict[str, Any]) -> Any:
    if name == "robustify" and "vague" in arguments:
        # The record holds the very part that was added, whichever rule chose it then.
        vague = arguments.pop("vague")
        part = Prior(distribution_from_dict(vague) if isinstance(vague, dict) else vague)
        return with_vague_part(prior, part.distribution, **arguments)
    if arguments.pop("delta_method", False):
        # Migration marks the steps of format 1 so: their error went to the link scale.
        error = sd_on_link(prior, "se", arguments.pop("se"), at=arguments.get("estimate"))
        arguments[error_key(prior.scale)] = error
    return getattr(prior, name)(**arguments)
