"""What `autocast` does to the float arguments of each function. The lists are PyTorch's.

Products are fast in 16 bits and lose little there. Sums, exponentials and losses need the range or
the digits of float32. A function that is on no list runs in the dtypes that it is given.
"""

from enum import Enum


class Rule(Enum):
    NARROW = "cast to the region's dtype"
    FLOAT32 = "cast to float32"
    WIDEST = "cast to the widest among them"
    STEPS = "PyTorch builds it from other functions, so each step follows its own rule"
    REFUSED = "an error, since no cast makes it safe"


def _table(**names: str) -> dict[str, Rule | None]:
    """An entry such as "pad:reflect" is for one mode of a function."""
    return {name: Rule[rule] for rule, listed in names.items() for name in listed.split()}


_PRODUCTS = """
    addmm baddbmm bmm conv1d conv2d conv_transpose2d linear matmul mm prelu
    scaled_dot_product_attention
"""
_LOSSES = """
    binary_cross_entropy_with_logits cdist cosine_embedding_loss cross_entropy huber_loss kl_div
    l1_loss margin_ranking_loss mse_loss nll_loss smooth_l1_loss triplet_margin_loss
"""

HOST = _table(
    NARROW=f"{_PRODUCTS} affine_grid",
    FLOAT32=f"""{_LOSSES}
        adaptive_avg_pool3d binary_cross_entropy inv pad:reflect pad:replicate prod solve trace
        eig eigh eigvals eigvalsh grid_sample svd svd_with_v svdvals
    """,
    WIDEST="index_copy",
    STEPS="einsum tensordot",
)

ACCELERATOR = _table(
    NARROW=f"{_PRODUCTS} einsum mv",
    FLOAT32=f"""{_LOSSES}
        acos asin cosh cosine_similarity cumprod cumsum exp expm1 group_norm interpolate layer_norm
        log log10 log1p log2 log_softmax logsumexp norm normalize pow prod reciprocal rms_norm rsqrt
        sinh softmax softplus square sum sum_to_size tan vector_norm
    """,
    WIDEST="addcdiv addcmul atan2 cross dot grid_sample scatter_add tensordot",
    STEPS="pairwise_distance",
    REFUSED="binary_cross_entropy",
) | {"interpolate:area": None}
