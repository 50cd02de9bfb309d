// The ops that read the same for floats and for integers. A bool is the number 0 or 1.

fn op_copy(a: Number) -> Number { return a; }
fn op_where(c: Number, a: Number, b: Number) -> Number { return select(b, a, is_true(c)); }
fn op_maximum(a: Number, b: Number) -> Number { return select(a, b, is_less(a, b) || is_nan(b)); }
fn op_minimum(a: Number, b: Number) -> Number { return select(a, b, is_less(b, a) || is_nan(b)); }
fn op_equal(a: Number, b: Number) -> Number { return truth(is_equal(a, b)); }
fn op_not_equal(a: Number, b: Number) -> Number { return truth(!is_equal(a, b)); }
fn op_less(a: Number, b: Number) -> Number { return truth(is_less(a, b)); }
fn op_less_equal(a: Number, b: Number) -> Number { return truth(is_less(a, b) || is_equal(a, b)); }
