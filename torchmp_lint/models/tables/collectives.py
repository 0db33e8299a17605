"""Facts about the collectives of torch.distributed, and about how a rank learns its number."""

from __future__ import annotations

from dataclasses import dataclass

# What torchrun, Slurm and Open MPI set.
RANK_VARIABLES = frozenset(
    """RANK LOCAL_RANK SLURM_PROCID SLURM_LOCALID OMPI_COMM_WORLD_RANK
    OMPI_COMM_WORLD_LOCAL_RANK""".split()
)
SIZE_VARIABLES = frozenset("WORLD_SIZE SLURM_NTASKS OMPI_COMM_WORLD_SIZE".split())
# What `torch.distributed.launch` passes.
RANK_FLAGS = frozenset({"--local_rank", "--local-rank"})

ZERO_OPTIMIZER = "torch.distributed.optim.ZeroRedundancyOptimizer"

# The attributes of a DDP wrapper, by how they begin and by name. It forwards none to its model.
WRAPPER_PREFIXES = ("_", "register_", "named_", "join", "device", "bucket_")
WRAPPER_ATTRIBUTES = frozenset(
    """T_destination add_module apply batched_grad_copy bfloat16 broadcast_bucket_size
    broadcast_buffers buffers call_super_init children compile cpu cuda dim double dump_patches eval
    extra_repr find_unused_parameters float forward forward_sync_buffers gather
    gradient_as_bucket_view half ipu is_multi_device_module load_state_dict logger mixed_precision
    module modules modules_buffers mtia no_sync output_device parameters parameters_to_ignore
    process_group reducer require_backward_grad_sync require_forward_param_sync requires_grad_
    scatter share_memory skip_all_reduce_unused_params state_dict static_graph to train training
    type use_side_stream_for_tensor_copies will_sync_module_buffers xpu zero_grad get_buffer
    get_extra_state get_parameter get_submodule set_extra_state set_submodule to_empty
    to_kwargs""".split()
)

# Models of torchvision that have batch normalisation, and so buffers.
WITH_BUFFERS = tuple(
    f"torchvision.models.{name}"
    for name in """resnet resnext wide_resnet densenet mobilenet efficientnet regnet shufflenet
    mnasnet googlenet inception""".split()
)


@dataclass(frozen=True)
class Signature:
    parameters: str
    """The leading ones, in order."""
    output: str = ""
    """The one that receives the result."""
    agrees: bool = False
    """Whether all ranks get the same result."""
    is_barrier: bool = False
    """Whether no rank gets past it until all have reached it."""

    def position(self, name: str) -> int | None:
        names = self.parameters.split()
        return names.index(name) if name in names else None


# They work in place, and return None unless `async_op` is set.
IN_PLACE = {
    "all_reduce": Signature("tensor op group async_op", "tensor", True, True),
    "reduce": Signature("tensor dst op group async_op", "tensor"),
    "broadcast": Signature("tensor src group async_op", "tensor", True),
    "broadcast_object_list": Signature("object_list src group", "object_list", True),
    "all_gather": Signature("tensor_list tensor group async_op", "tensor_list", True, True),
    "all_gather_object": Signature("object_list obj group", "object_list", True, True),
    "all_gather_into_tensor": Signature(
        "output_tensor input_tensor group async_op", "output_tensor", True, True
    ),
    "gather": Signature("tensor gather_list dst group async_op", "gather_list"),
    "gather_object": Signature("obj object_gather_list dst group", "object_gather_list"),
    "scatter": Signature("tensor scatter_list src group async_op", "tensor"),
    "scatter_object_list": Signature(
        "scatter_object_output_list scatter_object_input_list src group",
        "scatter_object_output_list",
    ),
    "reduce_scatter": Signature("output input_list op group async_op", "output"),
    "reduce_scatter_tensor": Signature("output input op group async_op", "output"),
    "all_to_all": Signature(
        "output_tensor_list input_tensor_list group async_op", "output_tensor_list"
    ),
    "all_to_all_single": Signature(
        "output input output_split_sizes input_split_sizes group async_op", "output"
    ),
    "barrier": Signature("group async_op", is_barrier=True),
    "monitored_barrier": Signature("group", is_barrier=True),
}

# They return their result, and leave their argument alone.
FUNCTIONAL = {
    "all_reduce": Signature("tensor op group"),
    "all_gather": Signature("tensor group"),
    "broadcast": Signature("tensor src group"),
    "reduce": Signature("tensor dst op group"),
    "all_gather_tensor": Signature("self gather_dim group"),
}

# The methods of an Accelerator that communicate, each with the operation that it makes.
OF_ACCELERATOR = {
    "wait_for_everyone": "barrier",
    "gather": "all_gather",
    "gather_for_metrics": "all_gather",
    "pad_across_processes": "all_gather",
    "reduce": "all_reduce",
    "check_trigger": "all_reduce",
}

# Likewise those of Lightning's Trainer, modules, strategies and Fabric.
OF_LIGHTNING = {
    "barrier": "barrier",
    "save": "barrier",
    "load": "barrier",
    "save_checkpoint": "barrier",
    "broadcast": "broadcast",
    "all_gather": "all_gather",
    "all_reduce": "all_reduce",
    "reduce": "all_reduce",
    "reduce_boolean_decision": "all_reduce",
}
# Their attributes, on rank 0 and on another rank.
LIGHTNING_BY_RANK = {
    "global_rank": (0, 1),
    "local_rank": (0, 1),
    "is_global_zero": (True, False),
    "world_size": (2, 2),
}
# And those of the `TrainingArguments` of transformers. Its `local_rank` is a mere flag now.
HF_BY_RANK = {
    "process_index": (0, 1),
    "local_process_index": (0, 1),
    "should_save": (True, False),
    "world_size": (2, 2),
}
# And the methods of Ray Train's context.
RAY_BY_RANK = {"get_world_rank": (0, 1), "get_local_rank": (0, 1), "get_world_size": (2, 2)}

# The last names of the calls that keep ranks in step, by a word in the files that can mean them.
_CALLS = {
    "dist": {*IN_PLACE, *FUNCTIONAL, "get_rank", "get_world_size"},
    "distributed.checkpoint": {"save", "load", "get_model_state_dict"},
    "DistributedDataParallel": {"DistributedDataParallel"},
    "DistributedSampler": {"DistributedSampler"},
    "fsdp": {"FullyShardedDataParallel", "fully_shard", "full_tensor"},
    "sync_dist": {"log", "log_dict"},
    "trainer": {"save_checkpoint"},
    "fabric": set(OF_LIGHTNING),
    "torchmetrics": {"compute"},
    "ray.train": {"report"},
    "accelerat": {*OF_ACCELERATOR, "prepare", "main_process_first", "local_main_process_first"},
    "": {"set_epoch", "consolidate_state_dict", "barrier", "all_gather", "all_reduce"},
}


def calls_in(code: str) -> set[str]:
    return {
        name for sign, names in _CALLS.items() if sign in code for name in names if name in code
    }
