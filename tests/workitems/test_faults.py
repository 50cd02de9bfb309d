import contextlib
import random
import re

import numpy as np
import pytest

import edutensor as et
from edutensor.workitems import KernelError, KernelFault, run
from tests.workitems import kernels

FENCE = "barrier(CLK_LOCAL_MEM_FENCE);"


def kernel(body):
    head = "__kernel void f(__global float *out, __global const float *x, __global int *count) {"
    return (
        f"{head}\n__local float t[4]; int i = get_global_id(0), me = get_local_id(0);\n{body}\n}}"
    )


def stepped(body):
    arrays = np.zeros(8, np.float32), np.ones(8, np.float32), np.zeros(1, np.int32)
    try:
        return run(kernel(body), 8, 4, *arrays), *arrays
    except KernelFault:
        assert not arrays[0].any(), "a fault leaves the arguments as they were"
        raise


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("out[i + 1] = 1;", "work-item 7 writes out[8], beyond the end"),
        ("out[i] = x[get_global_id(0) - 1];", "work-item 0 reads x[-1], before the start"),
        ("float a[2][3]; a[0][i] = 1;", "work-item 3 uses the index 3 on a[2][3]"),
        ("out[0] += x[i];", "1 writes out[0], which work-item 0 writes at line 3. No barrier can"),
        ("count[0] += 1;", "one writer, or use an atomic"),
        ("t[me] = 1; out[i] = t[3 - me];", "3 writes t[3], which work-item 0 reads at line 3. No"),
        ("out[me] = 1;", "different groups"),
        ("out[i / 4] = 1;", "No barrier can separate them"),
        ("for (int j = 0; j < 2; j++) t[(me + j) % 4] = 1;", "No barrier(CLK_LOCAL_MEM_FENCE)"),
        ("float a[4]; a[me] = 1; out[i] = a[3 - me];", "its own copy of an array"),
        ("if (i == 5) out[0] = 1; else x[0] + (i < 4 ? out[0] : 0);", "which work-item 0 reads"),
        (f"out[i] = 1; {FENCE} float v = out[i ^ 1];", "No barrier(CLK_GLOBAL_MEM_FENCE)"),
        (
            f"t[me] = 1; {FENCE} t[me] = t[3 - me];",
            "work-item 2 reads t[1], which work-item 1 writes",
        ),
        (f"if (me) t[me] = 1; {FENCE} out[i] = t[0];", "reads t[0], which nothing has written"),
        ("float sum; sum += x[i];", "uses `sum` before it has a value"),
        (
            f"if (i > 5) return; {FENCE}",
            "work-item 4 waits at this barrier, but work-item 6 has ended",
        ),
        ("for (int j = 0; j < 8; j--) out[i] += 1;", "is still in this loop"),
        (f"while (true) {FENCE}", "is still in this loop"),
        ("float4 v; v.x = 1; out[i] = v.x + v.y;", "uses `v` before it has a value"),
        ("int j = j + 1;", "uses `j` before it has a value"),
        ("float v, *p = &v; out[i] = *p;", "reads v, which nothing has written"),
        ("switch (i) { case 0:; int a = 1; case 1: out[i] = a; }", "1 uses `a` before"),
        ("out[i] = select(x[i + 1], 0.0f, i == 7);", "work-item 7 reads x[8]"),
        ("out[i] = vload4(i, x).w;", "work-item 2 reads x[8]"),
        ("out[i] = ((__global float4 *)(x + 1))[0].x;", "x[1], which is no multiple of 4"),
        ('printf("%d", x[i]);', "a value of type float for its %d"),
        ('printf("%d %d", i);', "no argument for its %d"),
        ("out[i] = 1 / me;", "divides an integer by zero"),
        ("atomic_inc(count); if (i == 7) count[0] = 0;", "which work-item 0 updates"),
    ],
)
def test_a_fault_names_its_line_work_item_and_index(body, words):
    with pytest.raises(KernelFault, match=f"(?s)^Line 3: .*{re.escape(words)}.*{re.escape(body)}"):
        stepped(body)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("out[i] = 1\nout[i] = 2;", "line 3 may lack its semicolon"),
        ("out[i] = ;", "line 3 is not C"),
        ("for (i = 0; i < ; i++) {\n}", "line 3 is not C"),
        ("if (i) {", "never closed"),
        ("if i < 3:\nout[i] = 1;", "line 3 is not C. A condition goes in"),
        ("if (i > 0 and i < 3) out[i] = 1;", "&& for and"),
        ("out[i] = 1 if i else 2;", "for `a if condition else b`"),
        ("out[i] = float(i);", "A conversion is written"),
        ("out[i] = i // 2;\nout[0] = 1;", "// starts a comment"),
        ("for (int j = 8; j > 0; j //= 2) {\n}", "line 3. In C, // starts a comment"),
        ("for (int j = 0, j < 2, j++) {\n}", "not by commas"),
        ("int c, r = get_local_id(0), get_local_id(1);", "its own value"),
        ("printf('item %d', i);", "double quotes"),
        ("out[i] = x[i]²;", "For a power"),
        ("_local float u[4];", "two underscores"),
        ("out[i] = np.exp(x[i]);", "no modules"),
        ("out[i] = len(x);", "does not know its length"),
        ("out[i] = -inf;", "C writes INFINITY"),
        ("barrier;", "Write barrier"),
        ("atomic_inc(&t[0]);", "address of a float"),
        ("atomic_inc(count[0]);", "& missing"),
        ("int own[2]; atomic_inc(&own[0]);", "__local missing"),
        ("out[i] = -math.inf;", "with no module"),
        ("if (i) { pass; }", "may be empty"),
        ("v: float = 1;", "type goes before the name"),
        ("float32 v = 1;", "called float and int"),
        ("out[i] = 1f;", "needs its point"),
        ("float a[2] = [0, 0];", "no lists"),
        ("out[i] = x[0:2];", "no lists, slices"),
        ("float a[2, 2];", "Each axis has its own"),
        ("float a[2][2]; a[0] = 1;", "a whole array or row"),
        ("out[i] = me[i];", "`me` is a single number"),
        ("out[i] = fmin(i, 3);", "use min"),
        ("half v;", "The type half is outside"),
        ("struct pair { int a; } p;", "A struct is outside"),
        ("goto end; end: ;", "goto is outside"),
        ("out[i] = work_group_reduce_add(1);", "The function work_group_reduce_add is outside"),
        ("__global int *p = (__global int *)out;", "__global float as a pointer to __global int"),
        ("int a[2] = {1, 2, 3};", "more values than fit"),
        ("#include <math.h>", "Line 3: #include is outside"),
        ("# Add one.", "Line 3: .*a comment starts with //"),
        ("out[i] = 1; # one", "Line 3: .*a comment starts with //"),
        ("#define", "Line 3: this directive is incomplete"),
        ("#if 1", "Line 3: unterminated"),
        ("#define F(a) a\nF(1, 2);", "Line 4: macro F requires 1"),
        ("#define A \\\n 1\n/*\n*/ out[A] = y;", "Line 6: `y` is not declared"),
        ("#define D(a) a a a a\n" + "D(" * 12 + ";" + ")" * 12, "once its macros are expanded"),
        ("out[threadIdx.x] = 1;", "CUDA's"),
        ("out[i] = expf(1);", "OpenCL's is exp"),
        ("out[i] = x[i]**2;", "C has no"),
        ("x[i] = 1;", "const"),
        ("out[i, 0] = 1;", "no x[i, j]"),
        ("out[i][0] = 1;", "A buffer is flat"),
        ("out[i / 2.0] = 1;", "an integer is needed"),
        ("out[i] = x;", "write x[i]"),
        ("float a[i];", "must be a constant"),
        ("float a[1000000000];", "from 1 to 16,384"),
        ('out[i] = "__import__";', "is outside"),
        ("out[i] = " + "(1 + " * 2000 + "1" + ")" * 2000 + ";", "line 3|too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_wrong_or_foreign_c_is_refused_with_its_line(body, words):
    with pytest.raises(KernelError, match=words.replace("[", r"\[")):
        stepped(body)


@pytest.mark.parametrize(
    ("launch", "words"),
    [
        (lambda a: (2**20, 4, *a), "too large to step"),
        (lambda a: (8, 3, *a), "must divide"),
        (lambda a: (8.0, 4, *a), "whole number"),
        (lambda a: (8, 4, *a[:2]), r"3 arguments \(out, x, count\)"),
        (lambda a: (8, 4, np.zeros(8), *a[1:]), "needs float32, not float64"),
        (lambda a: (8, 4, [0.0] * 8, *a[1:]), "an array or a tensor"),
    ],
)
def test_a_launch_that_does_not_fit_is_refused(launch, words):
    with pytest.raises(KernelError, match=words):
        run(kernel(""), *launch(stepped("")[1:]))


@pytest.mark.slow
def test_damaged_source_gives_one_of_our_two_errors_or_runs():
    dice, tokens = random.Random(0), re.findall(r"\w+|\s+|.", kernels.source(0))
    outcomes = 0
    for _ in range(300):
        damaged = list(tokens)
        damaged[dice.randrange(len(tokens))] = dice.choice([*tokens, "", "void", "[", "&", "*"])
        with contextlib.suppress(KernelError, KernelFault):
            run("".join(damaged), 32, 8, *kernels.arguments(0), 32)
            outcomes += 1
    assert 0 < outcomes < 300


def test_helpers_with_barriers_macros_with_arguments_and_a_local_number():
    source = """#define AT(r, c) ((r) * 2 + (c))
    #define TWICE(v) (AT(v, 0))
    float total(__local float t[], float v) {
        t[get_local_id(0)] = v;
        barrier(CLK_LOCAL_MEM_FENCE);
        return t[AT(0, 0)] + t[AT(0, min(1, 5))] + t[TWICE(1)] + t[AT(1, AT(0, 1))];
    }
    __kernel void f(__global float *out) {
        __local float t[4], top;
        int i = get_global_id(0);
        float sum = total(t, pown(2.0f, i));
        if (i == 3) top = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        out[i] = select(top, -top, i > 1);
    }"""
    run(source, 4, 4, out := np.zeros(4, np.float32))
    assert out.tolist() == [15, 15, -15, -15]


def test_counts_coalescing_atomics_and_tensors(device):
    source = """__kernel void f(__global float *out, __global const float *x, int step,
                                __local int *seen, __global int *count) {
        int i = get_global_id(0);
        seen[i] = atomic_add(&count[0], 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        out[i] = x[i * step] + x[i * step];
    }"""
    for step, share in ((1, 1), (2, 1 / 2), (8, 1 / 8), (0, 1)):
        out, count = et.zeros(4, 8, device=device), et.zeros(1, dtype=et.int32, device=device)
        done = run(source, 32, 32, out, et.arange(256.0, device=device), step, 32, count)
        assert (out.flatten().tolist(), count.item()) == ([2 * step * i for i in range(32)], 64)
        assert (done.coalescing(), done.coalescing("writes"), done.barriers()) == (share, 1, 1)
        assert (done.count("global", "reads"), done.most("global", "reads")) == (96, 3)


@pytest.mark.parametrize(
    "body",
    [
        "for (int j = i; j < 64; j += 8) if ((j + j / 8) % 3) out[j] = x[j];",
        "for (int j = i; j < 64; j += 8) { if (j == i && i % 2) continue; out[j] = at(x, j); }",
        "if (i % 2) out[i] = at(x, i); out[i + 8] = at(x, i + 8);",
        "for (int r = 0; r < 64; r += 16) for (int j = 0; j < (r + i) % 3; j++) x[r + 8 * j + i];",
        "vstore4(vload4(i, x), i, out);",
    ],
)
def test_a_warp_stays_in_lockstep_when_some_of_it_skips_an_access(body):
    source = "float at(__global const float *x, int j) { return x[j]; }" + kernel(body)
    done = run(source, 8, 8, *np.ones((2, 64), np.float32), np.zeros(1, np.int32))
    assert (done.coalescing(), done.coalescing("writes")) == (1, 1)


def test_printf_prints_as_c_does_and_also_before_a_fault(capsys):
    line = (
        r'printf("%d|%5.2f|%x|%s|%v2hlg|%c%%\n", i - 1, x[i] / 3, -1, "a", (float2)(1, 2.5f), 65);'
    )
    with pytest.raises(KernelFault):
        stepped(f"{line} out[i + 7] = 1;")
    assert capsys.readouterr().out == "-1| 0.33|ffffffff|a|1,2.5|A%\n0| 0.33|ffffffff|a|1,2.5|A%\n"


def test_vectors_as_arguments_and_masked_elements_as_having_no_value():
    source = """__kernel __attribute__((reqd_work_group_size(2, 1, 1)))
    void f(__global float2 *out, __constant float2 *x, float2 by, __local float2 *t, int again) {
        int i = get_global_id(0);
        t[i] = x[i] * by;
        out[i].y = t[i].x + t[i].y + (again ? out[i].x : 0);
    }"""
    given = np.ma.masked_all((2, 2), np.float32), np.float32([[1, 2], [3, 4]]), (10, 1), 2
    run(source, 2, 2, *given, 0)
    assert given[0].tolist() == [[None, 12], [None, 34]]
    with pytest.raises(KernelFault, match=r"reads out\[0\], which nothing has written"):
        run(source, 2, 2, *given, 1)
    with pytest.raises(KernelError, match="requires groups of"):
        run(source, 2, 1, *given, 0)
