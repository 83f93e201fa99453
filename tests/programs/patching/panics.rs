// Panics through a frame with a destructor, for every other number below the one on each line.
use std::io::BufRead;
use std::sync::atomic::{AtomicU64, Ordering};

static DROPPED: AtomicU64 = AtomicU64::new(0);
struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        DROPPED.fetch_add(1, Ordering::Relaxed);
    }
}

#[inline(never)]
fn risky(x: u64) -> u64 {
    let _guard = Guard;
    if x % 2 == 1 {
        std::panic::resume_unwind(Box::new(x));
    }
    x
}

fn main() {
    println!("ready");
    for line in std::io::stdin().lock().lines() {
        let count: u64 = line.unwrap().parse().unwrap();
        let sum: u64 = (0..count).map(|x| std::panic::catch_unwind(|| risky(x)).unwrap_or(1)).sum();
        println!("{} {}", sum, DROPPED.load(Ordering::Relaxed));
    }
}
