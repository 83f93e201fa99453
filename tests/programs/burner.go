// Computes, allocates and reads the clock for a while, and so also runs on the system stack and in the vDSO.
package main

import "time"

var kept []int

//go:noinline
func churn() {
	for i := 0; i < 1000; i++ {
		kept = make([]int, 100)
		time.Now()
	}
}

func main() {
	for start := time.Now(); time.Since(start) < 400*time.Millisecond; {
		churn()
	}
}
