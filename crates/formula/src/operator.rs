//! The arithmetic of the language. Folding, explaining and the column loops all get it from here,
//! so they agree to the last bit.

/// What `where`, `if`, `and`, `or` and `not` take as true: a number other than 0.
#[inline]
pub fn is_true(value: f64) -> bool {
    value.abs() > 0.0
}

/// Defines a set of operators, each with its function. `with` hands that function to a [`Work`],
/// which is compiled anew for each, so that a loop over rows has no dispatch in it.
macro_rules! operators {
    ($set:ident($arguments:ty) { $($name:ident => $function:expr,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $set { $($name,)* }

        impl $set {
            #[inline]
            pub fn with<W: Work<$arguments>>(self, work: W) -> W::Output {
                match self { $(Self::$name => work.run($function),)* }
            }

            pub fn apply(self, arguments: $arguments) -> f64 {
                self.with(Once(arguments))
            }
        }
    };
}

/// Something to do with an operator's function.
pub trait Work<Arguments> {
    type Output;

    fn run(self, function: impl Fn(Arguments) -> f64) -> Self::Output;
}

struct Once<Arguments>(Arguments);

impl<Arguments> Work<Arguments> for Once<Arguments> {
    type Output = f64;

    fn run(self, function: impl Fn(Arguments) -> f64) -> f64 {
        function(self.0)
    }
}

operators!(Unary(f64) {
    Negate => |x: f64| -x,
    Not => |x| f64::from(!is_true(x)),
    Log10 => f64::log10,
    Ln => f64::ln,
    Exp => f64::exp,
    Exp2 => f64::exp2,
    Sqrt => f64::sqrt,
    Abs => f64::abs,
    Sign => |x: f64| if x == 0.0 { 0.0 } else { x.signum() },
    Floor => f64::floor,
});

// `f64::min` may give either zero for 0 and -0, and need not choose alike in every row.
operators!(Binary((f64, f64)) {
    Add => |(a, b)| a + b,
    Subtract => |(a, b)| a - b,
    Multiply => |(a, b)| a * b,
    Divide => |(a, b)| a / b,
    Power => |(a, b)| f64::powf(a, b),
    Min => |(a, b): (f64, f64)| if b < a || a.is_nan() { b } else { a },
    Max => |(a, b): (f64, f64)| if b > a || a.is_nan() { b } else { a },
    Less => |(a, b)| f64::from(a < b),
    AtMost => |(a, b)| f64::from(a <= b),
    Greater => |(a, b)| f64::from(a > b),
    AtLeast => |(a, b)| f64::from(a >= b),
    Equal => |(a, b)| f64::from(a == b),
    Unequal => |(a, b)| f64::from(a != b),
    And => |(a, b)| f64::from(is_true(a) & is_true(b)),
    Or => |(a, b)| f64::from(is_true(a) | is_true(b)),
});

#[inline]
pub fn choose(test: f64, then: f64, otherwise: f64) -> f64 {
    if is_true(test) { then } else { otherwise }
}
