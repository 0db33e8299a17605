"""Plans edits. A fix sees the Timeline and the lowered syntax, and answers with splices."""

from __future__ import annotations

from ..rules.catalogue import FixKind
from . import context, detach, guard, kept_copy, lock, ranks, same_context, share_cuda, small
from .plan import Planner

PLANNERS: dict[FixKind, Planner] = {
    FixKind.GUARD: guard.planner,
    FixKind.CONTEXT: context.planner,
    FixKind.LOCK: lock.planner,
    FixKind.SHARE_CUDA: share_cuda.planner,
    FixKind.SAME_CONTEXT: same_context.planner,
    FixKind.COMMA: small.comma,
    FixKind.DETACH: detach.planner,
    FixKind.SHARE_MEMORY: small.share_memory,
    FixKind.KEEP_SHARING: small.keep_sharing,
    FixKind.CLONE: small.clone,
    FixKind.COPY: kept_copy.planner,
    FixKind.INNER_MODULE: ranks.inner_module,
    FixKind.SORTED: ranks.in_sorted_order,
    FixKind.KEEP_RESULT: ranks.keep_result,
    FixKind.CALL_WRAPPER: ranks.call_wrapper,
    FixKind.SET_EPOCH: ranks.set_epoch,
    FixKind.ORDER_FILES: ranks.order_files,
}
