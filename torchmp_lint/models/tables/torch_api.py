"""Facts about torch's layers, optimizers and tensor methods."""

from __future__ import annotations

from dataclasses import dataclass

# An operation on more elements than this runs on the OpenMP thread pool.
PARALLEL_ABOVE = 32_768
# Sharing and deep copying move a storage as bytes, four to a float.
STORAGE_COPY_ABOVE = PARALLEL_ABOVE // 4
ANY_SIZE = -1
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Layer:
    sized_by: tuple[str, ...] = ()
    """The leading arguments, whose product is the size of the layer's largest tensor."""
    gates: int = 1
    kernel_dimensions: int = 0
    """Above zero for a convolution, which uses the thread pool at any size."""
    writes_in_training: bool = False
    switch: tuple[int, str] | None = None
    """The position and name of an argument that makes its forward pass write."""
    writes_in_either_mode: bool = False
    """If the switch is on."""


def _convolution(dimensions: int) -> Layer:
    return Layer(("in_channels", "out_channels"), kernel_dimensions=dimensions)


def _recurrent(gates: int) -> Layer:
    return Layer(("input_size", "hidden_size"), gates=gates)


def _embedding(position: int) -> Layer:
    sized_by = ("num_embeddings", "embedding_dim")
    return Layer(sized_by, switch=(position, "max_norm"), writes_in_either_mode=True)


_NORM = Layer(writes_in_training=True)

# Layers with parameters. Any other `torch.nn` class is taken to have none.
LAYERS = {
    "Linear": Layer(("in_features", "out_features")),
    "Bilinear": Layer(("in1_features", "in2_features", "out_features")),
    "Embedding": _embedding(3),
    "EmbeddingBag": _embedding(2),
    **{f"Conv{kind}{n}d": _convolution(n) for kind in ("", "Transpose") for n in (1, 2, 3)},
    **{
        f"{name}{cell}": _recurrent(gates)
        for name, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4))
        for cell in ("", "Cell")
    },
    **{
        f"{name}Norm{n}d": _NORM
        for name in ("Batch", "LazyBatch", "LazyInstance")
        for n in (1, 2, 3)
    },
    **{f"InstanceNorm{n}d": Layer(switch=(4, "track_running_stats")) for n in (1, 2, 3)},
    **{f"LazyConv{kind}{n}d": Layer() for kind in ("", "Transpose") for n in (1, 2, 3)},
    "SyncBatchNorm": _NORM,
    **dict.fromkeys(
        """LayerNorm GroupNorm RMSNorm PReLU LazyLinear MultiheadAttention Transformer
        TransformerEncoder TransformerDecoder TransformerEncoderLayer TransformerDecoderLayer
        """.split(),
        Layer(),
    ),
}

# Their forward passes write to no tensor of their own. Any class in neither table may.
STATELESS_LAYERS = frozenset(
    (
        *"""Module Sequential ModuleList ModuleDict ParameterList ParameterDict Identity Flatten
        Unflatten Fold Unfold Dropout AlphaDropout FeatureAlphaDropout ReLU ReLU6 RReLU LeakyReLU
        ELU CELU SELU GELU GLU SiLU Mish Sigmoid LogSigmoid Tanh Tanhshrink Hardtanh Hardsigmoid
        Hardswish Hardshrink Softshrink Softplus Softsign Softmax Softmax2d Softmin LogSoftmax
        Threshold Upsample UpsamplingNearest2d UpsamplingBilinear2d PixelShuffle PixelUnshuffle
        LocalResponseNorm CosineSimilarity PairwiseDistance L1Loss MSELoss SmoothL1Loss HuberLoss
        CrossEntropyLoss NLLLoss BCELoss BCEWithLogitsLoss KLDivLoss CTCLoss MarginRankingLoss
        TripletMarginLoss CosineEmbeddingLoss""".split(),
        *(
            f"{name}{n}d"
            for name in """Dropout MaxPool AvgPool AdaptiveMaxPool AdaptiveAvgPool MaxUnpool ZeroPad
            ConstantPad ReflectionPad ReplicationPad""".split()
            for n in (1, 2, 3)
        ),
    )
)

# Their models are made of torch's layers, and run no other code.
MODEL_LIBRARIES = ("torch.", "torchvision.", "timm.", "transformers.")


def is_known_layer(maker: str) -> bool:
    library, _, name = maker.rpartition(".")
    return library == "torch.nn" and (name in LAYERS or name in STATELESS_LAYERS)


def writes_arguments(function: str, keywords: set[str | None]) -> bool:
    """Whether it writes to a tensor that it is given, though no underscore ends its name."""
    name = function.rpartition(".")[2]
    return name in ("batch_norm", "instance_norm") or (
        "embedding" in name and "max_norm" in keywords
    )


_MOMENTS = ("exp_avg", "exp_avg_sq")

# The per-parameter state of each optimizer. SGD has some only with momentum.
OPTIMIZER_STATE: dict[str, tuple[str, ...]] = {
    "Optimizer": (),
    "SGD": (),
    "LBFGS": (),
    "Adam": _MOMENTS,
    "AdamW": _MOMENTS,
    "NAdam": _MOMENTS,
    "RAdam": _MOMENTS,
    "SparseAdam": _MOMENTS,
    "Adamax": ("exp_avg", "exp_inf"),
    "Adadelta": ("square_avg", "acc_delta"),
    "Adafactor": ("row_var", "col_var"),
    "Adagrad": ("sum",),
    "ASGD": ("ax",),
    "RMSprop": ("square_avg",),
    "Rprop": ("prev", "step_size"),
    "Muon": ("momentum_buffer",),
}


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their `step()` asks whether an accelerator is there, even for CPU parameters.
PROBING_OPTIMIZERS = _names("Adam AdamW NAdam RAdam Adamax Adadelta Adafactor ASGD RMSprop Rprop")

CASTS = {"double": "float64", "half": "float16", "bfloat16": "bfloat16", "float": "float32"}
DTYPES = CASTS | {name: name for name in CASTS.values()} | {"channels_last": "channels_last"}

VIEW_METHODS = _names(
    """detach view view_as reshape flatten squeeze unsqueeze t transpose permute narrow select
    expand expand_as contiguous numpy diagonal chunk split unbind adjoint broadcast_to moveaxis
    movedim ravel reshape_as swapaxes swapdims unfold hsplit vsplit tensor_split"""
)
VIEW_ATTRIBUTES = _names("data T mT real")
PLAIN_RESULT_METHODS = _names("item tolist equal allclose is_nonzero")
METADATA = _names(
    """shape dtype ndim requires_grad is_leaf is_cuda grad_fn layout size dim numel nelement stride
    is_shared is_contiguous is_floating_point element_size data_ptr register_hook retain_grad
    ndimension get_device is_complex is_pinned is_signed is_sparse storage_offset"""
)
FRESH_TENSOR_METHODS = _names(
    "new new_zeros new_ones new_full new_empty new_empty_strided new_tensor"
)
RANDOM_FILLS = _names("normal_ uniform_ bernoulli_ random_ exponential_")
# Their results have no gradient.
UNDIFFERENTIATED = _names(
    """argmax argmin argsort long int bool eq ne gt lt ge le any all isfinite isnan multinomial
    nonzero argwhere byte char short count_nonzero greater greater_equal less less_equal not_equal
    isclose isinf isneginf isposinf isreal isin logical_and logical_not logical_or logical_xor
    signbit histc hash_tensor searchsorted bucketize detach"""
)
# These return two tensors, except that LSTM's second is itself a pair.
LAYERS_OF_PAIRS = _names("RNN GRU LSTM LSTMCell MultiheadAttention")
# These return a tuple of views.
SPLITS = _names("chunk split tensor_split unbind hsplit vsplit")
# These return `values` and `indices`, and the second group does so when it is given a dimension.
WITH_INDICES = _names("sort topk kthvalue mode cummax cummin")
WITH_INDICES_ALONG_DIM = _names("max min median nanmedian")
# They are in place, but change only the tensor's own shape and strides.
RESHAPE_IN_PLACE = _names("squeeze_ unsqueeze_ t_ transpose_ swapaxes_ swapdims_ as_strided_")
# A cast to one of these ends a graph.
INTEGER_TYPES = _names(
    """bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 short int long
    BoolTensor ByteTensor CharTensor ShortTensor IntTensor LongTensor"""
)
# What a distribution computes from its parameters, with their graph.
DISTRIBUTION_METHODS = _names("log_prob entropy rsample cdf icdf perplexity")
DISTRIBUTION_TENSORS = _names("probs logits mean stddev variance loc scale")
# What the output of a model of transformers holds, with its graph.
OUTPUT_TENSORS = _names("last_hidden_state pooler_output logits")

CONVERSIONS = _names(
    "to cpu cuda float double half bfloat16 type type_as contiguous flatten conj resolve_conj"
)


def may_return_input(name: str) -> bool:
    """Whether a method, function or layer returns the very tensor if it has nothing to do."""
    last = name.rpartition(".")[2].lower()
    return last in CONVERSIONS or last in ("identity", "as_tensor") or "dropout" in last


# Names that show a value of unknown type to be a tensor.
TENSOR_METHODS = (
    VIEW_METHODS - {"split", "select"}
    | PLAIN_RESULT_METHODS
    | UNDIFFERENTIATED
    | WITH_INDICES - {"sort", "mode"}
    | _names("size dim numel sum mean max min pow abs sqrt exp log clamp gather clone float double")
)
# The functions of `torch` and the methods of tensors that only compute, less any final underscore.
OPERATIONS = TENSOR_METHODS | _names(
    """acos add addcdiv addcmul addmm amax amin as_tensor asin atan atan2 backward baddbmm
    bincount bitwise_and bitwise_or bmm broadcast_tensors cdist ceil clamp_max clamp_min clip
    concat conj copy cos cosh cpu cross cuda cumprod cumsum data_ptr det diag diag_embed dist
    div divide dot einsum element_size erf expm1 fill finfo flip floor floor_divide fmod frac
    half hstack iinfo index_add index_copy index_fill index_select inner inverse is_contiguous
    kl_div lerp log10 log1p log2 log_softmax logaddexp logdet logit logspace logsumexp
    masked_fill masked_scatter masked_select matmul maximum median meshgrid minimum mm mode mul
    multiply mv nan_to_num nanmean nansum ndimension neg nelement new new_empty new_full
    new_ones new_tensor new_zeros norm normal outer prod quantile reciprocal relu remainder
    renorm repeat repeat_interleave requires_grad resize retain_grad roll rot90 round rsqrt
    scatter scatter_add select sigmoid sign sin sinh softmax sort sparse_coo_tensor split square
    std std_mean sub subtract take take_along_dim tan tanh tensordot tile to trace tril
    tril_indices triu triu_indices true_divide trunc type type_as unflatten uniform unique var
    var_mean vstack where zero"""
)
MODEL_METHODS = _names(
    "share_memory parameters named_parameters state_dict load_state_dict named_modules"
)
LAYER_TENSORS = ("weight", "bias", "running_", "in_proj_")
LAYER_SETTINGS = _names(
    """training in_features out_features in_channels out_channels kernel_size stride padding
    hidden_size input_size num_layers embedding_dim num_embeddings num_features"""
)
# They read no parameter's contents.
QUIET_MODEL_METHODS = _names(
    """zero_grad register_forward_hook register_forward_pre_hook register_full_backward_hook
    flatten_parameters extra_repr"""
)


# They allocate a storage in shared memory, whichever storage class they are called on.
SHARED_ALLOCATORS = _names("_new_shared _new_shared_fd_cpu _new_shared_filename_cpu")

# The attributes in which a library's dataset keeps what it is given.
WRAPPED_DATASETS = {
    "torch.utils.data.Subset": "dataset",
    "torch.utils.data.random_split": "dataset",
    "torch.utils.data.ConcatDataset": "datasets",
    "torch.utils.data.ChainDataset": "datasets",
}
DATASET_TRANSFORMS = ("transform", "target_transform")
