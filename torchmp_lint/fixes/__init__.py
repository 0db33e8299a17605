"""Plans edits. A fix sees the Timeline and the lowered syntax, and answers with splices."""

from __future__ import annotations

from ..rules.catalogue import FixKind
from . import context, detach, guard, lock, share_cuda, small
from .repair import Planner

PLANNERS: dict[FixKind, Planner] = {
    FixKind.GUARD: guard.plan,
    FixKind.CONTEXT: context.plan,
    FixKind.LOCK: lock.plan,
    FixKind.SHARE_CUDA: share_cuda.plan,
    FixKind.SAME_CONTEXT: small.same_context,
    FixKind.COMMA: small.comma,
    FixKind.DETACH: detach.plan,
    FixKind.SHARE_MEMORY: small.share_memory,
    FixKind.KEEP_SHARING: small.keep_sharing,
    FixKind.CLONE: small.clone,
}
