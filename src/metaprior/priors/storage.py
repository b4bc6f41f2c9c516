"""Saved priors: versioned JSON at full precision, which needs only NumPy and SciPy to read."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from metaprior import __version__
from metaprior.common import files
from metaprior.common.arguments import positive
from metaprior.common.errors import MetapriorError
from metaprior.common.files import FilePath
from metaprior.priors.base import BasePrior
from metaprior.priors.distributions import text
from metaprior.priors.distributions.distribution import Distribution, Tails
from metaprior.priors.distributions.families import UNIFORM
from metaprior.priors.distributions.links import link_named
from metaprior.priors.distributions.mixture import Mixture
from metaprior.priors.migration import from_format_1, from_format_2
from metaprior.priors.sources import FORMAT_VERSION, Loss, Sources

FORMAT = "metaprior"
KIND = "prior"
MOST_BYTES = 200 * 2**20

type Document = dict[str, Any]


def save(prior: BasePrior, path: FilePath) -> None:
    write_document(path, KIND, prior_to_dict(prior), version=FORMAT_VERSION)


def load[P: BasePrior](path: FilePath, cls: type[P]) -> P:
    document = read_document(path)
    with reading(path):
        if "meta" in document and "comp" in document:
            return _from_rbest(document, cls)
        return prior_from_dict(of_kind(document, KIND, newest=FORMAT_VERSION), cls)


def write_document(path: FilePath, kind: str, body: Mapping[str, Any], version: int = 1) -> None:
    """Write `body` under the format's header, one entry a line. Each kind has its own versions."""
    document = {"format": FORMAT, "version": version, "kind": kind, "metaprior": __version__}
    lines = [
        f"  {json.dumps(key)}: {json.dumps(value, default=lambda v: v.tolist(), allow_nan=False)}"
        for key, value in (document | dict(body)).items()
    ]
    files.write(path, "{\n" + ",\n".join(lines) + "\n}\n", files.SAVED_PRIOR)


def read_document(path: FilePath) -> Document:
    source = files.expanded(path)
    with reading(path):
        if source.stat().st_size > MOST_BYTES:
            raise MetapriorError(f"A saved prior may have at most {MOST_BYTES // 2**20} MB.")
        document = json.loads(source.read_bytes())
        if not isinstance(document, dict):
            raise MetapriorError("It is not a saved prior.")
        return document


def of_kind(document: Document, kind: str, newest: int = 1) -> Document:
    """The document, if it holds a `kind` in a version up to `newest`."""
    if document.get("format") != FORMAT:
        raise MetapriorError("It is neither a saved prior nor a mixture from RBesT.")
    if document["kind"] != kind:
        raise MetapriorError(f"It holds a {document['kind']!r}, not a {kind!r}.")
    if _typed(document["version"], int) > newest:
        raise MetapriorError(
            f"It has format version {document['version']}, from a newer metaprior. This release "
            f"reads up to version {newest}: upgrade metaprior."
        )
    return document


@contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Turn whatever goes wrong with a file's content into an error that names the file."""
    try:
        yield
    except OSError as error:
        raise MetapriorError(f"Cannot read {path}: {error.strerror}.") from None
    except MetapriorError as error:
        raise MetapriorError(f"Cannot read {path}. {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as e:
        cause = f"{e} is missing" if isinstance(e, KeyError) else e
        raise MetapriorError(
            f"Cannot read {path}: it is damaged or not a saved prior ({cause}). Save it again."
        ) from None


def prior_to_dict(prior: BasePrior) -> Document:
    loss = prior.loss and asdict(prior.loss)
    plain = "quantity", "units", "link", "link_given", "observation_unit", "observation_sd", "notes"
    return {key: getattr(prior, key) for key in plain} | {
        "loss": json.loads(json.dumps(loss), parse_constant=str),
        "sources": asdict(prior.sources),
        "distribution": distribution_to_dict(prior.distribution),
    }


def prior_from_dict[P: BasePrior](fields: Mapping[str, Any], cls: type[P]) -> P:
    """A prior within another document has no version of its own, so the fields tell its format."""
    sd = fields["observation_sd"]
    prior = cls(
        distribution_from_dict(fields["distribution"]),
        link=link_named(fields["link"]).name,
        units=_typed(fields["units"], str | None),
        quantity=_typed(fields["quantity"], str | None),
        sources=record_from_dict(Sources, fields["sources"]),
        notes=_typed(fields["notes"], tuple[str, ...]),
        observation_sd=None if sd is None else positive("observation_sd", sd),
        loss=None if fields["loss"] is None else record_from_dict(Loss, fields["loss"]),
    )
    if "first_format" not in fields["sources"]:
        return from_format_1(prior)
    prior = prior.replace(link_given=_typed(fields["link_given"], bool))
    if "observation_unit" not in fields and prior.sources.first_format < 3:
        return from_format_2(prior)
    return prior.replace(observation_unit=fields["observation_unit"])


def distribution_to_dict(distribution: Distribution) -> Document:
    limits = (distribution.tails.power, *distribution.tails.sides)
    power, lower, upper = (None if limit == np.inf else float(limit) for limit in limits)
    parts = [
        {"family": part.name, "weights": part.weights.tolist()}
        | {key: values.tolist() for key, values in part.arguments.items()}
        for part in distribution.parts
    ]
    return {"tails": {"power": power, "lower": lower, "upper": upper}, "parts": parts}


def distribution_from_dict(fields: Mapping[str, Any]) -> Distribution:
    parts = tuple(map(_part, fields["parts"]))
    total = sum(part.weight for part in parts)
    if not abs(total - 1) < 1e-9:
        raise MetapriorError(f"Its weights sum to {total:.10g}, not to 1, so it is damaged.")
    limits = (_typed(fields["tails"][key], float | None) for key in ("power", "lower", "upper"))
    return Distribution(parts, Tails.of(*(np.inf if x is None else x for x in limits)))


def record_from_dict[T](kind: type[T], fields: Mapping[str, Any]) -> T:
    """A dataclass of plain values and tuples, from its checked JSON form."""
    hints = get_type_hints(kind)
    if unknown := set(fields) - set(hints):
        raise TypeError(f"unknown entry {min(unknown)!r}")
    return kind(**{key: _typed(value, hints[key]) for key, value in fields.items()})


def _typed(value: Any, hint: Any) -> Any:
    hint = getattr(hint, "__value__", hint)
    inner = get_args(hint)
    if get_origin(hint) is tuple and isinstance(value, list | tuple):
        hints = inner[:1] * len(value) if inner[-1] is ... else inner
        return tuple(_typed(*pair) for pair in zip(value, hints, strict=True))
    allowed = inner if get_origin(hint) is UnionType else (hint,)
    if type(value) in allowed:
        return value
    if float in allowed and (type(value) is int or value in ("Infinity", "-Infinity", "NaN")):
        return float(value)
    raise TypeError(f"unexpected {str(value)[:40]!r}")


def _part(fields: Mapping[str, Any]) -> Mixture:
    if fields["family"] not in text.NAMES:
        raise ValueError(f"unknown family {fields['family']!r}")
    family, scale = text.NAMES[fields["family"]]
    keys = ("weights", *family.parameters)
    table = np.array([fields[key] for key in keys])
    if table.ndim != 2 or not table.size or table.dtype.kind not in "if":
        raise ValueError(f"{', '.join(keys)} must be lists of numbers, of one length")
    table = table.astype(float)
    for key, values in zip(keys, table, strict=True):
        allowed = values >= 0 if key == "weights" else family.is_location(key) | (values > 0)
        if not (allowed & np.isfinite(values)).all():
            raise ValueError(f"impossible values of {key}")
    if family is UNIFORM and (table[1] >= table[2]).any():
        raise ValueError("a lower bound is not below its upper")
    return Mixture(family, table[0], tuple(table[1:]), scale)


def _from_rbest[P: BasePrior](document: Document, cls: type[P]) -> P:
    meta = document["meta"]
    names = {"betaMix": "Beta", "gammaMix": "Gamma", "normMix": "Normal"}
    name = next((names[kind] for kind in meta["class"] if kind in names), None)
    if name is None or meta.get("link", ["identity"]) != ["identity"]:
        raise MetapriorError(
            "Only RBesT's beta, gamma and normal mixtures of one quantity, with the identity "
            "link, can be read."
        )
    keys = ("weights", *text.NAMES[name][0].parameters)
    part = _part({"family": name} | dict(zip(keys, document["comp"], strict=True)))
    # RBesT rounds what it writes.
    if abs(part.weight - 1) > text.WEIGHT_ROUNDING:
        raise MetapriorError(f"Its weights sum to {part.weight:g}, not to 1.")
    sd = positive("sigma", meta["sigma"][0]) if meta.get("sigma") else None
    note = "RBesT used this prior with exponential data; here its data are events in an exposure."
    return cls(
        Distribution.of_part(part.chosen(part.weights > 0)),
        observation_sd=sd,
        notes=(note,) if meta.get("likelihood") == ["exp"] else (),
    )
