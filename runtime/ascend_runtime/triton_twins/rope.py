"""The rotary embedding that A2, A3 and A5 run wherever Triton is installed."""

import torch
from torch import Tensor

from ascend_runtime.operators.rotary import rotate_heads_


def rope(
    grid: object,
    q_ptr: Tensor,
    q_row_stride: int,
    k_ptr: Tensor,
    k_row_stride: int,
    cos_ptr: Tensor,
    cos_row_stride: int,
    sin_ptr: Tensor,
    sin_row_stride: int,
    cos_sin_ptr: Tensor,
    cos_sin_row_stride: int,
    pos_ptr: Tensor,
    num_tokens: int,
    n_qh: int,
    n_kh: int,
    hd: int,
    rope_dim: int,
    *padded_sizes: int,
    IS_NEOX_STYLE: bool,
    USE_COS_SIN: bool,
    BLOCK_SIZE: int = 0,
    BLOCK_SIZE_HEAD: int = 0,
) -> None:
    """The padded sizes and block sizes differ between releases. They only tile the work."""

    def rows(tensor: Tensor, stride: int, width: int) -> Tensor:
        return tensor.as_strided((num_tokens, width), (stride, 1))

    if USE_COS_SIN:
        cos_sin = cos_sin_ptr.index_select(0, pos_ptr[:num_tokens])[:, :rope_dim]
    else:
        half = rope_dim // 2
        cos_sin = torch.cat((rows(cos_ptr, cos_row_stride, half), rows(sin_ptr, sin_row_stride, half)), 1)
    tensors = rows(q_ptr, q_row_stride, n_qh * hd), rows(k_ptr, k_row_stride, n_kh * hd)
    rotate_heads_(tensors, cos_sin, hd, IS_NEOX_STYLE)
