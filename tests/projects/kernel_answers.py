"""Answers to the stages of the kernels project, other than the solutions."""

# The stage, a piece of its solution, what replaces it, and what is said.
MISTAKES = [
    ("square", "value * value", "x[i] * value", "budget is 16"),
    ("add_scaled", "if (i < n) ", "", "beyond the end"),
    (
        "relu_grad",
        "int i = get_global_id(0); i < n; i += get_global_size(0)",
        "int per = (n + 15) / 16, i = get_global_id(0) * per, end = min(n, i + per); i < end; i++",
        "coalesced",
    ),
    ("smooth", "    barrier(CLK_LOCAL_MEM_FENCE);\n", "", "a barrier must come"),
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
