// A Rust function for sonde lines. Tests find a line by the comment at its end.
use std::io::BufRead;

#[inline(never)]
fn step(n: u64) -> u64 {
    if n % 4 == 0 {
        std::thread::sleep(std::time::Duration::from_millis(2)); /* sleeps */
    }
    n * 3 + 1
}

fn main() {
    println!("ready");
    for line in std::io::stdin().lock().lines() {
        let sum: u64 = (0..line.unwrap().parse::<u64>().unwrap()).map(step).sum();
        println!("{}", if sum > 0 { "done" } else { "nothing" });
    }
}
