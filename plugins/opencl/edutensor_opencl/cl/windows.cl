// Windows that slide over images. Copying each window into a column of a matrix turns convolution
// into matrix multiplication, which is the fastest thing that a device does.
//
// Images are (planes, height, width), where a plane is one channel of one image. Their columns are
// (planes, window rows, window columns, out_height, out_width).

typedef struct {
    long planes, height, width, out_height, out_width;
    long rows, columns, stride_y, stride_x, padding_y, padding_x, dilation_y, dilation_x;
} Sliding;

// A task is one element on a GPU, and a whole plane of them on a CPU.
#if GPU
#define FOR_EACH_PIXEL(plane, y, x, planes, height, width)                                  \
    FOR_EACH_ITEM(task, (planes) * (height) * (width))                                      \
    for (long plane = task / ((height) * (width)), y = task / (width) % (height),           \
              x = task % (width), once = 1; once; once = 0)
#else
#define FOR_EACH_PIXEL(plane, y, x, planes, height, width) \
    FOR_EACH_ITEM(plane, planes)                           \
    for (long y = 0; y < (height); y++)                    \
        for (long x = 0; x < (width); x++)
#endif

// The row of the image under row i of the windows in row y, and likewise the column.
#define IMAGE_Y(y, i) ((y) * s.stride_y - s.padding_y + (i) * s.dilation_y)
#define IMAGE_X(x, j) ((x) * s.stride_x - s.padding_x + (j) * s.dilation_x)
#define INSIDE(y, x) ((y) >= 0 && (y) < s.height && (x) >= 0 && (x) < s.width)

// Often called im2col.
__kernel void images_to_columns(Sliding s, __global float *columns, long columns_offset,
                                __global const float *images, long images_offset) {
    columns += columns_offset, images += images_offset;
    FOR_EACH_PIXEL(layer, y, x, s.planes * s.rows * s.columns, s.out_height, s.out_width) {
        long plane = layer / (s.rows * s.columns), i = layer / s.columns % s.rows;
        long row = IMAGE_Y(y, i), column = IMAGE_X(x, layer % s.columns);
        columns[(layer * s.out_height + y) * s.out_width + x] =
            INSIDE(row, column) ? images[(plane * s.height + row) * s.width + column] : 0;
    }
}

// The way back, for gradients. Each pixel collects from the windows that covered it, so no two
// work-items write to one place.
__kernel void columns_to_images(Sliding s, __global float *images, long images_offset,
                                __global const float *columns, long columns_offset) {
    columns += columns_offset, images += images_offset;
    FOR_EACH_PIXEL(plane, row, column, s.planes, s.height, s.width) {
        float sum = 0;
        for (long i = 0; i < s.rows; i++) {
            long y = row - IMAGE_Y(0, i);
            if (s.stride_y > 1) y = y % s.stride_y ? -1 : y / s.stride_y;
            if (y < 0 || y >= s.out_height) continue;
            for (long j = 0; j < s.columns; j++) {
                long x = column - IMAGE_X(0, j);
                if (s.stride_x > 1) x = x % s.stride_x ? -1 : x / s.stride_x;
                if (x < 0 || x >= s.out_width) continue;
                long layer = (plane * s.rows + i) * s.columns + j;
                sum += columns[(layer * s.out_height + y) * s.out_width + x];
            }
        }
        images[(plane * s.height + row) * s.width + column] = sum;
    }
}

// Where in its plane each window has its largest pixel: the first of equals, or the first NaN.
__kernel void max_pool2d_argmax(Sliding s, __global long *out, long out_offset,
                                __global const float *images, long images_offset) {
    out += out_offset, images += images_offset;
    FOR_EACH_PIXEL(plane, y, x, s.planes, s.out_height, s.out_width) {
        float best = 0;
        long place = -1;
        for (long i = 0; i < s.rows; i++)
            for (long j = 0; j < s.columns; j++) {
                long row = IMAGE_Y(y, i), column = IMAGE_X(x, j);
                if (!INSIDE(row, column)) continue;
                float value = images[(plane * s.height + row) * s.width + column];
                bool better = (place < 0) | (!(value <= best) & (best == best));
                best = better ? value : best;
                place = better ? row * s.width + column : place;
            }
        out[(plane * s.out_height + y) * s.out_width + x] = max(place, 0L);
    }
}
