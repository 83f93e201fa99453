// Panics and catches, and counts its destructors. It repeats its round from one line of input to the next.
use std::cell::Cell;
use std::io::BufRead;
use std::panic::{catch_unwind, set_hook, AssertUnwindSafe};

struct Guard<'a>(&'a Cell<u64>);

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() + 1);
    }
}

#[inline(never)]
fn descend(depth: u64, seed: u64, drops: &Cell<u64>) -> u64 {
    let _guard = Guard(drops);
    let text = format!("{}:{}", depth, seed);
    assert!(depth > 0 || seed % 3 != 0, "{}", text);
    text.len() as u64 + if depth > 0 { 3 * descend(depth - 1, seed, drops) } else { seed }
}

fn round() -> u64 {
    let drops = Cell::new(0);
    let results = (0..100).map(|seed| catch_unwind(AssertUnwindSafe(|| descend(seed % 7, seed, &drops))).unwrap_or(5));
    results.fold(0u64, |sum, result| sum.wrapping_mul(31).wrapping_add(result)) ^ drops.get()
}

fn main() {
    set_hook(Box::new(|_| {}));
    let (sender, lines) = std::sync::mpsc::channel();
    std::thread::spawn(move || std::io::stdin().lock().lines().for_each(|_| sender.send(()).unwrap()));
    let first = round();
    println!("ready");
    while lines.recv().is_ok() {
        println!("going");
        let mut faults = (round() != first) as u64;
        while lines.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
            faults += (round() != first) as u64;
        }
        println!("{} faults, {:x}", faults, first);
    }
}
