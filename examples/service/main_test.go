package main

func Example() {
	main()
	// Output:
	// batch-size is at version 1, with the variations [10]
	// batch-size is at version 2, with the variations [50]
}
