// Rust has no stable calling convention.
#[inline(never)]
fn scale(value: i64, by: f64) -> i64 {
    (value as f64 * by) as i64
}

fn main() {
    std::process::exit(scale(std::env::args().count() as i64, 2.0) as i32);
}
