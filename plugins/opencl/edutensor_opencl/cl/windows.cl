// Windows that slide over images. Copying each window into a column of a matrix turns convolution
// into matrix multiplication, which is the fastest thing that a device does.
//
// Images are (planes, height, width), where a plane is one channel of one image. Their columns are
// (planes, window rows, window columns, out_height, out_width).

typedef struct {
    long planes, height, width, out_height, out_width;
    long rows, columns, stride_y, stride_x, padding_y, padding_x, dilation_y, dilation_x;
    Divisor by_width, by_height, by_out_width, by_out_height, by_stride_y, by_stride_x;
} Sliding;

// A task is one pixel on a GPU, and on a CPU the same row of WIDTH planes.
#if GPU
#define FOR_EACH_PIXEL(plane, y, x, height, width)                                      \
    FOR_EACH_ITEM(task, s.planes * s.height * s.width)                                  \
    for (long line = divide(task, s.by_##width), plane = divide(line, s.by_##height),   \
              y = line - plane * s.height, x = task - line * s.width, once = 1; once; once = 0)
#else
#define FOR_EACH_PIXEL(plane, y, x, height, width)                                   \
    FOR_EACH_ITEM(task, (s.planes + WIDTH - 1) / WIDTH * s.height)                   \
    for (long plane = task / s.height * WIDTH, y = task % s.height, x = 0; x < s.width; x++)
#endif

// The row of the image under row i of the windows in row y, and likewise the column.
#define IMAGE_Y(y, i) ((y) * s.stride_y - s.padding_y + (i) * s.dilation_y)
#define IMAGE_X(x, j) ((x) * s.stride_x - s.padding_x + (j) * s.dilation_x)
#define INSIDE(y, x) ((y) >= 0 && (y) < s.height && (x) >= 0 && (x) < s.width)

#if !GPU
// A CPU does better along whole rows. Of the windows in a row, `first` to `end` - 1 have their
// column j inside the image, so the loop between them needs no test.
#define FOR_EACH_TAP(plane, i, j, first, end)                                               \
    FOR_EACH_ITEM(plane, s.planes)                                                          \
    for (long i = 0; i < s.rows; i++)                                                       \
        for (long j = 0, first, end; j < s.columns && (first = BEFORE(0, j),                \
                                                       end = BEFORE(s.width, j), 1); j++)
#define BEFORE(column, j) \
    clamp(((column) - IMAGE_X(0, j) + s.stride_x - 1) / s.stride_x, 0L, s.out_width)
#define ROW_OF_TAP(y) ((((plane * s.rows + i) * s.columns + j) * s.out_height + (y)) * s.out_width)
#define ROW_OF_IMAGE(y) ((plane * s.height + IMAGE_Y(y, i)) * s.width + IMAGE_X(0, j))

// Copy or add `count` neighbours, eight at a time. The last eight may overlap those before them, so
// they are worked out first.
INLINE void pour(__global float *to, __global const float *from, long count, bool adds) {
    typedef float8 eight __attribute__((aligned(4)));
#define EIGHT(first) (*(__global eight *)(first))
#define POURED(x) (adds ? EIGHT(to + x) + EIGHT(from + x) : EIGHT(from + x))
    if (count < 8) {
#pragma nounroll
        for (long x = 0; x < count; x++) to[x] = adds ? to[x] + from[x] : from[x];
        return;
    }
    float8 last = POURED(count - 8);
#pragma nounroll
    for (long x = 0; x < count - 8; x += 8) EIGHT(to + x) = POURED(x);
    EIGHT(to + count - 8) = last;
}
#else
// Which window has its tap under a pixel: one does if `rest` is zero. From tap to tap, both numbers
// change by a subtraction with a borrow, so that the loop needs no division.
typedef struct {
    long window, rest;
} Strides;

INLINE Strides in_strides(long pixels, Divisor stride) {
    long whole = divide(pixels, stride);
    Strides strides = {whole, pixels - whole * stride.size};
    return strides;
}

INLINE Strides minus(Strides a, Strides b, long stride) {
    bool borrows = a.rest < b.rest;
    Strides difference = {a.window - b.window - borrows, a.rest - b.rest + (borrows ? stride : 0)};
    return difference;
}
#endif

// Often called im2col. On a GPU a work-item copies one window.
__kernel void images_to_columns(Sliding s, __global float *columns, long columns_offset,
                                __global const float *images, long images_offset) {
    columns += columns_offset, images += images_offset;
#if !GPU
    FOR_EACH_TAP(plane, i, j, first, end)
        for (long y = 0; y < s.out_height; y++) {
            __global float *to = columns + ROW_OF_TAP(y);
            __global const float *from = images + ROW_OF_IMAGE(y);
            long stop = INSIDE(IMAGE_Y(y, i), 0) ? end : first;
            for (long x = 0; x < first; x++) to[x] = 0;
            for (long x = stop; x < s.out_width; x++) to[x] = 0;
            if (s.stride_x == 1) pour(to + first, from + first, stop - first, false);
            else for (long x = first; x < stop; x++) to[x] = from[x * s.stride_x];
        }
#else
    long layer = s.out_height * s.out_width;  // the elements that one tap of one plane gives
    FOR_EACH_PIXEL(plane, y, x, out_height, out_width) {
        __global float *to = columns + plane * s.rows * s.columns * layer + y * s.out_width + x;
        for (long i = 0, row = IMAGE_Y(y, 0); i < s.rows; i++, row += s.dilation_y) {
            __global const float *from = images + (plane * s.height + row) * s.width;
            // As an unsigned number a negative place is huge, so one comparison tests both edges.
            ulong width = (ulong)row < s.height ? s.width : 0;
            long end = IMAGE_X(x, s.columns);
            for (long column = IMAGE_X(x, 0); column < end; column += s.dilation_x) {
                *to = (ulong)column < width ? from[column] : 0;
                to += layer;
            }
        }
    }
#endif
}

// The way back, for gradients. On a GPU each pixel collects from the windows that covered it, so no
// two work-items write to one place.
__kernel void columns_to_images(Sliding s, __global float *images, long images_offset,
                                __global const float *columns, long columns_offset) {
    columns += columns_offset, images += images_offset;
#if !GPU
    FOR_EACH_TAP(plane, i, j, first, end) {
        if (i == 0 && j == 0)
            for (long n = 0; n < s.height * s.width; n++) images[plane * s.height * s.width + n] = 0;
        for (long y = 0; y < s.out_height; y++) {
            if (!INSIDE(IMAGE_Y(y, i), 0)) continue;
            __global float *to = images + ROW_OF_IMAGE(y);
            __global const float *from = columns + ROW_OF_TAP(y);
            if (s.stride_x == 1) pour(to + first, from + first, end - first, true);
            else for (long x = first; x < end; x++) to[x * s.stride_x] += from[x];
        }
    }
#else
    long layer = s.out_height * s.out_width;
    Strides down = in_strides(s.dilation_y, s.by_stride_y);
    Strides right = in_strides(s.dilation_x, s.by_stride_x);
    FOR_EACH_PIXEL(plane, row, column, height, width) {
        Strides y = in_strides(row + s.padding_y, s.by_stride_y);
        Strides leftmost = in_strides(column + s.padding_x, s.by_stride_x);
        float sum = 0;
        for (long i = 0; i < s.rows; i++, y = minus(y, down, s.stride_y)) {
            if (y.rest || (ulong)y.window >= s.out_height) continue;
            __global const float *from =
                columns + (plane * s.rows + i) * s.columns * layer + y.window * s.out_width;
            Strides x = leftmost;
            for (long j = 0; j < s.columns; j++, x = minus(x, right, s.stride_x), from += layer)
                if (!x.rest && (ulong)x.window < s.out_width) sum += from[x.window];
        }
        images[(plane * s.height + row) * s.width + column] = sum;
    }
#endif
}

// Where in its plane each window has its largest pixel: the first of equals, or the first NaN. On a
// CPU the lanes of a vector take the same window of neighbouring planes.
__kernel void max_pool2d_argmax(Sliding s, __global long *out, long out_offset,
                                __global const float *images, long images_offset) {
    out += out_offset, images += images_offset;
    long pixels = s.height * s.width, windows = s.out_height * s.out_width;
    FOR_EACH_PIXEL(plane, y, x, out_height, out_width) {
        long planes = s.planes - plane;
        bool is_first = true;
        lanes best = ZERO;
        union { WIDE(long) all; long each[WIDTH]; } places = {0};
        for (long i = 0; i < s.rows; i++)
            for (long j = 0; j < s.columns; j++) {
                long row = IMAGE_Y(y, i), column = IMAGE_X(x, j), at = row * s.width + column;
                if (!INSIDE(row, column)) continue;
                lanes value = load_lanes(images, plane * pixels + at, pixels, planes, 0);
                if (is_first) best = value, places.all = (WIDE(long))(at), is_first = false;
                WIDE(int) wins = !(value <= best) && best == best;
                best = wins ? value : best;
                places.all = WIDE(convert_long)(wins) ? (WIDE(long))(at) : places.all;
            }
        for (int lane = 0; lane < WIDTH && lane < planes; lane++)
            out[(plane + lane) * windows + y * s.out_width + x] = places.each[lane];
    }
}
