package main

func Example() {
	main()
	// Output: interrupted, and serving new-checkout from the backup
}
