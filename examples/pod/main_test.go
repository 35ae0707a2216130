package main

func Example() {
	main()
	// Output:
	// banner is "Welcome"
	// checkout is "new"
	// /readyz: ready
	// /metrics: flagpipe_ready 1
}
