"""Answers to the stages of the kernels project, other than the solutions."""

# The stage, a piece of its solution, what replaces it, and what is said.
MISTAKES = [
    ("softmax", "part[me] = fmax", "fmax", "first reduction finds it"),
    ("softmax", "gap > 0", "gap > 1", "first reduction finds it"),
    ("softmax", "-INFINITY", "-1000", "-INFINITY"),
    ("row_argmax", "-INFINITY", "-1e9f", "-INFINITY"),
    ("histogram", "BINS) atomic", "BINS && i < n) atomic", "are spare"),
    ("histogram", "atomic_inc(&ours[labels[i]])", "ours[labels[i]] += 1", "or use an atomic"),
    ("relu_grad", "i += get_global_size(0)", "i++", "No stage needs a barrier for global"),
    ("relu_grad", "i += get_global_size(0)", "i =+ 99", "only assigns"),
    ("group_sums", "part[me] =", "part[i] =", "comes from the local id"),
    ("group_sums", "part[me] =", "if (i < n) part[me] =", "store a number too"),
    ("add_scaled", "(i < n) ", "(i < n)\n\t\ti = i;\n\t\t", "line 9: without { }"),
    ("matmul", "int start = 0; start < k;", "int start = 0, k = 0; k < k;", "hides any earlier"),
    ("square", "float value", "int value", "stored in an int"),
    ("add_scaled", "(i < n)", "(i < n);", "line 7: the ; after"),
    ("add_scaled", "(i < n)", "(0 <= i < n)", "do not chain"),
    ("smooth", "out[i] = left", "{ float left = 1; } out[i] = 0", "a new `left`"),
    ("group_sums", "me == 0", "me = 0", "To compare, write =="),
    ("relu_grad", "i += get", "i + get", "step changes nothing"),
    ("group_sums", "if (me == 0)", "barrier(CLK_LOCAL_MEM_FENCE);", "one writer"),
    ("row_argmax", "value = best[me + gap];", "value, place = best[me + gap], 0;", "no a, b ="),
    ("layer_norm", "part[0] / columns", "1 / columns * part[0]", "drops the fraction"),
    ("square", "out[i] = value", "out[i] += value", "does not start as zeros"),
    ("relu_grad", "x[i] > 0 ? passing : 0", "passing * (max(x[i], 0) > 0)", "is ambiguous"),
    (
        "relu_grad",
        "out[i] = x[i] > 0 ? passing : 0",
        "if (x[i] > 0) out[i] = passing",
        "no work-item writes",
    ),
    ("add_bias", "c >= columns", "c >= 4", r"out\[4\], which is row 0, column 4"),
    ("softmax", "-INFINITY", "0", "-INFINITY"),
    ("softmax", "-INFINITY", "-100", "-INFINITY"),
    ("layer_norm", "me >= columns ? 0 : ", "", "should be"),
    ("attention", "fmax(top, score)", "0", "overflowed"),
    ("attention", "fmax(top, score)", "start + j ? top : score", "overflowed"),
    ("attention", "top = -INFINITY", "top = 0", "starts as -INFINITY"),
    ("attention", "total * shrink", "total", "should be"),
    ("attention", "mixed[d] * shrink", "mixed[d]", "should be"),
    ("attention", "(float)DIM", "DIM", "is ambiguous"),
    ("attention", "* keys[j][d]", "* k[(start + j) * DIM + d]", "global reads, and the budget"),
    ("attention", "float query[DIM],", "float scores[90], query[DIM],", "hold 848 numbers"),
    ("attention", "keys[GROUP]", "keys[90]", "hold 456 numbers"),
    ("square", "value * value", "x[i] * value", "budget is 16"),
    ("add_scaled", "if (i < n) ", "", "beyond the end"),
    (
        "relu_grad",
        "int i = get_global_id(0); i < n; i += get_global_size(0)",
        "int per = (n + 15) / 16, i = get_global_id(0) * per, end = min(n, i + per); i < end; i++",
        "coalesced",
    ),
    ("smooth", "    barrier(CLK_LOCAL_MEM_FENCE);\n", "", "No barrier.* lies between"),
    (
        "smooth",
        "if (i < n) seen[i] = x[i];",
        "if (i >= n) return; seen[i] = x[i];",
        "same barrier",
    ),
    (
        "group_sums",
        "if (me < gap) part[me] += part[me + gap];",
        "if (me == 0) for (int j = 0; j < gap; j++) part[j] += part[j + gap];",
        "work in rounds",
    ),
    ("prefix_sum", "gap];\n        barrier(CLK_LOCAL_MEM_FENCE);", "gap];", "a race"),
    ("histogram", "atomic_inc(&ours[labels[i]])", "atomic_inc(&counts[labels[i]])", "budget"),
    (
        "transpose",
        "out[(left + down) * rows + top + across] = tile[across][down]",
        "out[(left + across) * rows + top + down] = tile[down][across]",
        "writes are only",
    ),
    ("softmax", "exp(score - part[0])", "exp(score)", "overflowed"),
    ("row_argmax", "> value", ">= value", "should be"),
    ("layer_norm", "sqrt(mean + 1e-5f)", "(sqrt(mean) + 1e-5f)", "should be"),
    ("matmul", "across];\n        barrier(CLK_LOCAL_MEM_FENCE);", "across];", "a race"),
]

# Each stage's body in other styles. SYNC is a barrier, and ROUNDS(...) the rounds of stage 7.
PRELUDE = """
#define SYNC barrier(CLK_LOCAL_MEM_FENCE);
#define ROUNDS(...) SYNC for (uint s = get_local_size(0) >> 1; s; s >>= 1) { \\
    if (me < s) { __VA_ARGS__; } SYNC }
#define IDS const int i = get_global_id(0), me = get_local_id(0), g = get_group_id(0);
#define TILE_IDS IDS int down = get_local_id(1), r = get_global_id(1);
float group_sum(__local float *t, float v) {
    IDS t[me] = v; ROUNDS(t[me] += t[me + s]) v = *t; SYNC return v;
}
"""
_STRIDED = "IDS for (size_t j = i; j < n; j += get_global_size(0))"
RIGHT = {
    "square": [
        "IDS out[i] = pow(x[i], 2);",
        'IDS float v = x[i]; printf("%f", v); out[i] = v * v;',
    ],
    "add_scaled": [
        "IDS if (i >= n) return; out[i] = fma(alpha, b[i], a[i]);",
        f"{_STRIDED} *(out + j) = a[j] + alpha * b[j];",
    ],
    "relu_grad": [
        f"{_STRIDED} out[j] = x[j] > 0 ? grad[j] : 0;",
        f"{_STRIDED} if (x[j] <= 0) out[j] = 0; else out[j] = grad[j];",
        "IDS int j = i; while (j < n) { out[j] = grad[j] * (x[j] > 0); j += 16; }",
        """IDS for (int j = 4 * i; j < n; j += 64)
            if (j + 4 <= n) vstore4(vload4(0, x + j) > 0 ? vload4(0, grad + j) : 0, 0, out + j);
            else for (int t = j; t < n; t++) out[t] = x[t] > 0 ? grad[t] : 0;""",
    ],
    "add_bias": [
        """TILE_IDS if (r < rows && i < columns) { int at = mad24(r, columns, i);
        out[at] = bias[i] + x[at]; }"""
    ],
    "compact": [
        """IDS int r = i / columns;
        if (r < rows) out[i] = (x + offset)[r * down + (i - r * columns) * across];"""
    ],
    "smooth": [
        """IDS __local float t[GROUP + 2]; t[i + 1] = i < n ? x[i] : 0;
        if (!i) t[0] = t[GROUP + 1] = 0; SYNC if (i < n) out[i] = t[i] + t[i + 1] + t[i + 2];"""
    ],
    "group_sums": [
        """IDS local float t[GROUP]; float v = group_sum(t, i < n ? x[i] : 0);
        if (me == 3) out[g] = v;""",
        """IDS __local float t[GROUP]; t[me] = 0; if (i < n) t[me] = x[i];
        for (int s = 1; s < GROUP; s *= 2) { SYNC if (me % (2 * s) == 0) t[me] += t[me + s]; }
        if (me == 0) out[g] = t[0];""",
    ],
    "dot_product": [
        f"""__local float t[GROUP]; t[get_local_id(0)] = 0; float v = 0;
        {_STRIDED} v += a[j] * b[j];
        v = group_sum(t, v); if (!me) *out = v;""",
        f"""__local float t[GROUP]; t[get_local_id(0)] = 0; {_STRIDED} t[me] += a[j] * b[j];
        ROUNDS(t[me] += t[me + s]) if (!me) *out = t[0];""",
    ],
    "row_sums": [
        """IDS __local float t[GROUP]; __global const float *row = x + g * columns; float v = 0;
        for (int c = 0; c < columns; c += GROUP) v += c + me < columns ? row[c + me] : 0;
        v = group_sum(t, v); if (!me) out[g] = v;"""
    ],
    "prefix_sum": [
        """IDS __local float t[2][GROUP]; int now = 0; t[0][i] = i < n ? x[i] : 0;
        for (int s = 1; s < n; s <<= 1, now ^= 1) {
            SYNC t[!now][i] = t[now][i] + (i >= s ? t[now][i - s] : 0); }
        if (i < n) out[i] = t[now][i];"""
    ],
    "histogram": [
        """IDS __local int t[BINS]; if (!me) for (int b = 0; b < BINS; b++) t[b] = 0;
        SYNC if (i < n) atomic_add(t + labels[i], 1); SYNC
        if (!me) for (int b = 0; b < BINS; b++) if (t[b]) atomic_add(counts + b, t[b]);"""
    ],
    "transpose": [
        """TILE_IDS __local float t[TILE * (TILE + 1)];
        if (r < rows && i < columns) t[me * (TILE + 1) + down] = x[r * columns + i];
        SYNC int2 to = (int2)(r - down + me, i - me + down);
        if (to.x < rows && to.y < columns) out[to.y * rows + to.x] = t[down * (TILE + 1) + me];"""
    ],
    "softmax": [
        """IDS __local float t[GROUP], u[GROUP]; bool real = me < columns;
        float v = t[me] = real ? x[g * columns + me] : -FLT_MAX;
        ROUNDS(t[me] = max(t[me], t[me + s]))
        v = real ? native_exp(v - t[0]) : 0; v /= group_sum(u, v);
        if (real) out[g * columns + me] = v;"""
    ],
    "conv1d": [
        """IDS __local float t[GROUP + TAPS], u[TAPS]; t[me] = i < n ? x[i] : 0;
        if (me < TAPS - 1 && i + GROUP < n) t[me + GROUP] = x[i + GROUP];
        if (!me) for (int j = 0; j < TAPS; j++) u[j] = w[j];
        SYNC if (i + TAPS > n) return;
        float v = 0; for (int j = 0; j < TAPS; j++) v += t[me + j] * u[j]; out[i] = v;"""
    ],
    "conv2d": [
        """TILE_IDS const int side = TILE + 2; __local float t[side * side], u[9];
        int flat = down * TILE + me; if (!flat) for (int j = 0; j < 9; j++) u[j] = w[j];
        for (int j = flat; j < side * side; j += TILE * TILE) {
            int row = r - down + j / side, c = i - me + j % side;
            t[j] = row < height && c < width ? x[row * width + c] : 0; }
        SYNC float v = 0; for (int j = 0; j < 9;
        j++) v += u[j] * t[(down + j / 3) * side + me + j % 3];
        if (r < height - 2 && i < width - 2) out[r * (width - 2) + i] = v;"""
    ],
    "row_argmax": [
        """IDS __local float t[GROUP]; __local int at[GROUP];
        t[me] = me < columns ? x[g * columns + me] : -INFINITY; at[me] = me;
        ROUNDS(if (t[me + s] > t[me] || (t[me + s] == t[me] && at[me + s] < at[me])) {
            t[me] = t[me + s]; at[me] = at[me + s]; })
        if (!me) out[g] = at[0];"""
    ],
    "layer_norm": [
        """IDS __local float t[GROUP]; int at = g * columns + me;
        float v = me < columns ? x[at] : 0;
        v -= group_sum(t, v) / columns;
        v *= rsqrt(group_sum(t, me < columns ? v * v : 0) / columns + 1e-5);
        if (me < columns) out[at] = v;""",
        """IDS __local float t[GROUP]; int at = g * columns + me;
        float v = me < columns ? x[at] : 0;
        v -= group_sum(t, v / columns);
        v /= sqrt(group_sum(t, me < columns ? v * v / columns : 0) + 1e-5f);
        if (me < columns) out[at] = v;""",
    ],
    "matmul": [
        """TILE_IDS __local float A[TILE][TILE], B[TILE][TILE]; float v = 0;
        for (int t = 0; t < (k + TILE - 1) / TILE; ++t) {
            SYNC if (r < n && t * TILE + me < k) A[down][me] = a[r * k + t * TILE + me];
            if (i < m && t * TILE + down < k) B[me][down] = b[(t * TILE + down) * m + i];
            SYNC if (r < n && i < m)
                for (int j = 0; j < min(TILE, k - t * TILE);
        j++) v = mad(A[down][j], B[me][j], v); }
        if (r < n && i < m) out[r * m + i] = v;"""
    ],
    "attention": [
        """IDS __local float4 K[GROUP], V[GROUP];
        float4 own = i < n ? vload4(i, q) / 2 : 0, sum = 0;
        float top = -FLT_MAX, total = 0;
        for (int t = 0; t < m; t += GROUP) {
            int count = min(GROUP, m - t); float scores[GROUP], next = top;
            SYNC if (me < count) K[me] = vload4(t + me, k), V[me] = vload4(t + me, v); SYNC
            for (int j = 0; j < count; j++) next = fmax(next, scores[j] = dot(own, K[j]));
            total *= exp(top - next); sum *= exp(top - next); top = next;
            for (int j = 0; j < count; j++) { float w = exp(scores[j] - top); total += w;
        sum += w * V[j]; } }
        if (i < n) vstore4(sum / total, i, out);""",
        """IDS __local float K[DIM], V[DIM];
        float own[DIM] = {0}, mean[DIM] = {0}, log_total = -INFINITY;
        if (i < n) for (int d = 0; d < DIM; d++) own[d] = q[i * DIM + d];
        for (int j = 0; j < m; j++) {
            if (me < DIM) K[me] = k[j * DIM + me]; else V[me - DIM] = v[j * DIM + me - DIM];
            SYNC float s = 0; for (int d = 0; d < DIM; d++) s += own[d] * K[d] * 0.5f;
            log_total = fmax(s, log_total) + log1p(exp(-fabs(s - log_total)));
            for (int d = 0; d < DIM; d++) mean[d] = mix(mean[d], V[d], exp(s - log_total));
            SYNC }
        if (i < n) for (int d = 0; d < DIM; d++) out[i * DIM + d] = mean[d];""",
    ],
}
