// Says that it is ready, and waits for the end of its input.
package main

import "os"

func main() {
	os.Stdout.WriteString("ready\n")
	for line := make([]byte, 64); ; {
		if _, err := os.Stdin.Read(line); err != nil {
			return
		}
	}
}
