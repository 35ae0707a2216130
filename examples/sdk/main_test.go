package main

func Example() {
	main()
	// Output:
	// GET /banner: Welcome (over stream)
	// the server orders a fallback for 2s
	// GET /banner: We are looking into it (over fdv1-stream)
	// GET /banner: All is well (over stream)
}
