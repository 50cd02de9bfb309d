"""Lines of code that call each composite, for comparison with PyTorch.

`a` and `b` are 3×4, `c` is 2×3×4, `v` has 4 elements, `s` is 0-d, `z` is 0×4, `d` has no ties, and
`m` has an inverse. They come in several dtypes and layouts. `i` holds 2, 0, 2, and `j` is 3×2
with no index twice in a row.
"""

ANY_DTYPE = """
a.log2(); torch.log10(a); a.exp2(); a.expm1(); a.reciprocal(); a.tan(); a.sinh(); a.cosh()
(a / 4).asin(); (a / 4).acos(); a.atan(); (a * 1e3).atan(); a.trunc(); a.fmod(3); a.fmod(b + 9)
a.addcmul(b, v, value=2); a.clamp_min(1); a.clamp_max(b); a.clip(-1, 2); a.logical_xor(b)
a.multiply(b); a.divide(2); a.subtract(b); a.negative(); a.nan_to_num(); a.prod(); a.prod(0)
c.prod(-1, True); c.prod(1); s.prod(); s.prod(0, True); z.prod(0); z.prod(); a.prod(2); c.cumprod(2)
a.cumprod(0); s.cumprod(0); z.cumprod(0); a.prod(dtype=torch.float32); a.count_nonzero()
c.count_nonzero((0, 2)); a.diff(); a.diff(2, 0); v.diff(prepend=v[:1]); a.narrow(1, 1, 2)
a.narrow(0, -2, 2); a.narrow(0, 3, 0); a.narrow(1, 3, 2); a.narrow(1, 5, 1); c.select(1, -1)
a.select(0, 3); a.masked_select(v > 0); a.take_along_dim(j, 1); a.take_along_dim(j[:1], 1)
a.contiguous().take_along_dim(i); c.index_select(1, i); a.index_select(0, i[0])
a.index_select(0, i[:0]); a.index_select(0, i + 1); a.index_select(1, j); s.index_select(0, i[1])
a.index_fill(1, i, 7); a.index_fill(0, i[:2], s); a.index_fill(0, -i, 1); a.index_add(0, i, b)
a.index_add(1, i, b); c.index_add(1, i, c, alpha=2); a.index_copy(0, i[:2], b[:2])
v.index_add(0, i, v[:3]); a.scatter(1, j, 5); a.scatter(1, j, value=5); a.scatter(1, j, b[:, :2])
a.scatter(1, j[:2], 1); a.scatter(1, j + 3, b); a.scatter(1, i, b); a.scatter(1, j, b[:2])
a.scatter(1, j[:0], 2); a.scatter_add(0, j % 2, b[:, :2]); v.scatter_add(0, i, v[:3])
s.scatter(0, i[1], 3); a.scatter(1, j, b.detach()); a.detach().scatter(1, j, 2, reduce='add')
a.scatter(0, j, j > 0); c.ravel(); a.reshape_as(b.T); c.unflatten(2, (2, -1)); c.swapaxes(0, 2)
c.movedim(0, -1); c.movedim((0, 2), (1, 0)); c.movedim((0, 0), (1, 2)); v.broadcast_to((2, 4))
a.broadcast_to((4,)); torch.broadcast_shapes((2, 1), (3,), 1); torch.broadcast_shapes((2,), (3,))
reversed(a); torch.broadcast_tensors(a, v, s); torch.meshgrid(v, a[:, 0])
torch.meshgrid([v, v[:2], s]); torch.meshgrid(v, a[:, 0], v[:2], indexing='xy')
torch.meshgrid(a, v); torch.hstack([v, s]); torch.hstack((a, b)); torch.vstack([a, v])
torch.column_stack([v, a.T]); torch.concat([a, b]); torch.concatenate([a, b], axis=1); a.roll(1)
a.roll(-5, 1); c.roll((1, 2), (0, -1)); z.roll(1, 0); a.roll((1, 2), 0); s.roll(1); a.tile(2)
v.tile((2, 3)); torch.tile(c, (1, 2)); a.repeat_interleave(2); c.repeat_interleave(3, 1)
a.repeat_interleave(i, 0); s.repeat_interleave(2); a.repeat_interleave(i[:1], dim=1)
a.repeat_interleave(i, 1); torch.repeat_interleave(i); a.repeat_interleave(0, 1)
a.repeat_interleave(-1); a.diagonal(); c.diagonal(1, 2, 0); a.diagonal(9); a.diag(); a.diag(-1)
v.diag(); v.diag(2); v.diag(-1); c.diag(); a.mv(v); a.mv(b); torch.einsum('ik,jk->ij', a, b)
torch.einsum('ij,ij', a, b); torch.einsum('ii->i', a[:, :3]); torch.einsum('ii', a[:, :3])
torch.einsum('...j,j->...', c, v); torch.einsum('bij,kj,j->kb', c, a, v); torch.einsum('i,j', v, v)
torch.einsum('ba', [a]); torch.einsum('...i,...i->...', c, a[:1]); torch.einsum('i...->...i', c)
torch.einsum('ij,ij->i', a, b[:, :1]); torch.einsum('ij,->j', a, s); torch.einsum('ij,jk', a, b)
torch.einsum('i', a); torch.einsum('ij->k', a); torch.einsum('i,j', v); torch.einsum('ij->ii', a)
torch.einsum('ii', a); torch.einsum('ij,kj->ik', z, a); torch.einsum('...j->j', c)
torch.tensordot(c, a); torch.tensordot(a, b, ([1], [-1])); torch.tensordot(v, v, 0)
torch.tensordot(a, b, 1); s.addmm(a, b.T); v.addmm(a.T, b, beta=2, alpha=3)
s.baddbmm(c, c.mT, beta=0); a.detach().unique()
a.detach().unique(return_inverse=True, return_counts=True); torch.isin(a, v)
torch.unique(a.detach()[i], dim=0, return_inverse=True); torch.isin(a, 1, invert=True)
a.nelement(), a.ndimension(), a.nbytes, a.is_cuda, torch.numel(a), torch.is_floating_point(a)
a.new(2, 3).shape; a.new([1, 2]); a.new_tensor([[3]]); a.new_empty(2, 3).shape; a.abs().byte()
"""

FLOATS = """
(a / 4).arcsin(); (a / 4).arccos(); a.arctan(); a.atan2(b + 0.25); a.cross(b, 0); a.diag_embed(1)
torch.std_mean(d, 1); torch.var_mean(a); m.svd().S; torch.spmm(m, a); a.nansum(1); a.rot90()
d.detach().aminmax(dim=1); a.greater(b); a.less(b); a.isneginf(); a.isposinf(); c.moveaxis(0, 2)
a.tensor_split(3, 1); a.contiguous().clone().as_strided((2, 2), (4, 1))
torch.searchsorted(v.detach().sort().values, a.detach().contiguous())
(a * 2**a.detach().round()).log2(); (a * 1e-9).expm1() * 1e9; a.lerp(b, 0.25); a.lerp(b, v)
a.addcdiv(b, v + 9, value=-2); (a.detach() / 0).nan_to_num(1, 2, -3); a.sigmoid().logit()
(a / 3).detach().logit(0.25); a.xlogy(b.abs() + 1); (a * 30).logaddexp(b); (a / 7).round(decimals=2)
(a * 37).round(decimals=-1); torch.cdist(a, c + 0.5); torch.cdist(a, b + 0.25, p=1); a.trace()
c.trace(); d.median(); d.median(1); d.median(0, True); (d.detach() / 0 * 0).median(1).values
m.det(); (c[..., :3] + m).det(); (c[..., :3] + m).inverse(); torch.stack([v[:2], v[:2]]).det()
a.det(); torch.linalg.norm(a); torch.linalg.norm(a + 9, 1, dim=1)
torch.linalg.vector_norm(c + 9, 3, (0, 2), True); torch.linalg.inv(m); torch.linalg.solve(m, b)
torch.linalg.det(a[:1, :1]); torch.linalg.solve(m, v[:3]); torch.histogram(d.detach(), 4)
torch.histogram(d.detach(), 3, range=(-2, 4.5), weight=b.detach().abs(), density=True)
d.detach().histogram(v.detach().new_tensor([0, 1.5, 7])); d.detach().histc(5)
d.detach().histc(2, 0, 5); i.bincount(v[:3].detach()); torch.normal(a.detach(), 0.0)
torch.normal(2.0, a.detach() * 0); (a > 0).type_as(a).bernoulli(); a.detach().bernoulli(1)
a.detach().clone().bernoulli_(0); (a.abs() + 2).bernoulli(); a.detach().clone().random_(3, 4)
a.detach().clone().random_(1); a.detach().clone().exponential_() > 0; torch.randint_like(a, 1)
torch.randint_like(a, 4, 5, dtype=torch.int64)
"""

INDICES = """
i.bincount(); torch.bincount(i, minlength=5); i[:0].bincount(); (-i).bincount(); j.bincount()
j << 2; j >> 1; -j >> i[:2]; j.bitwise_left_shift(j); torch.bitwise_right_shift(j, 2); j.trace()
torch.tensor([1, 2, 8, 2**20, 2**29], device=device).log2().long()
torch.tensor([1, 10, 1000, 10**6, 10**9], device=device).log10().long()
"""

IN_PLACE = {
    "bitwise_left_shift bitwise_right_shift": "1",
    "abs neg sign floor ceil round trunc exp reciprocal square sin cos tanh sigmoid erf": "",
    "log log1p log2 log10 sqrt rsqrt nan_to_num tril triu logical_not squeeze t": "",
    "pow remainder floor_divide fmod clamp_min clamp_max eq ne lt le gt ge": "2",
    "cumsum cumprod unsqueeze": "1",
    "logical_and logical_or": "b",
    "bitwise_and bitwise_or bitwise_xor": "b > 0",
    "clip transpose": "0, 1",
    "lerp addcmul addcdiv": "b, v + 9",
    "addmm": "b, b.T @ b",
    "scatter scatter_add": "1, j, b[:, :2]",
    "index_fill": "0, i, 2",
    "index_copy index_add": "0, i[:2], b[:2]",
}


def split(text):
    return [line.strip() for line in text.replace("\n", ";").split(";") if line.strip()]
