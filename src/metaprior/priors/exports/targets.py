"""The programs for which a prior can be written as code."""

import re
from types import MappingProxyType

from metaprior.common.arguments import one_of
from metaprior.common.errors import MetapriorError
from metaprior.priors.base import BasePrior
from metaprior.priors.exports import ednajoint, jags, rbest, stan, stock_assessment

TARGETS = MappingProxyType(
    {
        "stan": stan.stan,
        "brms": stan.brms,
        "jags": jags.jags,
        "rbest": rbest.rbest,
        "jabba": stock_assessment.jabba,
        "spict": stock_assessment.spict,
        "ss3": stock_assessment.stock_synthesis,
        "stock-synthesis": stock_assessment.stock_synthesis,
        "ss": stock_assessment.stock_synthesis,
        "ednajoint": ednajoint.ednajoint,
    }
)


def export(prior: BasePrior, target: str, name: str | None = None) -> str:
    program, _, suffix = str(target).partition(":")
    write = TARGETS[one_of("export target", program, TARGETS)]
    name = (suffix.strip() or None) if name is None else name
    year = r"(:[0-9.]*)?" if write is stock_assessment.spict else ""
    if name is not None and not re.fullmatch(rf"[A-Za-z][A-Za-z0-9_]*{year}", str(name)):
        raise MetapriorError(
            f"The name {name!r} would not be valid code. Use a letter, then letters, digits or _."
        )
    return "\n".join(write(prior, name)) + "\n"
