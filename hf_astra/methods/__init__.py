"""ASTRA and its rivals, each a short sequence of phases on the shared trainer."""

from functools import partial

from ..errors import InputError, nearest
from . import astra, constraints, glc, meta, weak
from .phase import Method

_WEAK = ("unlabeled", "rules")
_BOTH = ("clean", *_WEAK)

METHODS = {
    "astra": Method(astra.astra, teacher=astra.final_teacher),
    "clean": Method(weak.clean_only, ("clean",)),
    "full_clean": Method(weak.clean_only, ("clean",)),  # the data layer reveals every label for it
    "weak": Method(partial(weak.weak_only, label_model=weak.majority), _WEAK),
    "snorkel": Method(partial(weak.weak_only, label_model=weak.snorkel), _WEAK),
    "clean_weak": Method(partial(weak.clean_and_weak, label_model=weak.majority), _BOTH),
    "clean_snorkel": Method(partial(weak.clean_and_weak, label_model=weak.snorkel), _BOTH),
    "weak_then_clean": Method(partial(weak.weak_then_clean, label_model=weak.majority), _BOTH),
    "snorkel_then_clean": Method(partial(weak.weak_then_clean, label_model=weak.snorkel), _BOTH),
    "self_train": Method(astra.self_train, ("clean", "unlabeled")),
    "posterior_reg": Method(constraints.posterior_reg, _BOTH),
    "imply_loss": Method(constraints.imply_loss, (*_BOTH, "exemplars"), distributed=False),
    "glc": Method(glc.glc, _BOTH),
    "l2r": Method(meta.l2r, _BOTH, distributed=False),
    "meta_weight_net": Method(meta.meta_weight_net, _BOTH, distributed=False),
    "mlc": Method(meta.mlc, _BOTH, distributed=False),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. {nearest(name, METHODS)}")
    return METHODS[name]
