package main

func Example() {
	main()
	// Output:
	// EVENT                           ARRIVES            A READER SEES
	// v3 user.status-updated          before its create  no user
	// v1 user.created                 late               Sam (v1), active (v3)
	// v4 user.personal-data-updated   in order           Sam Example (v4), active (v3)
	// v2 user.personal-data-updated   overtaken          Sam Example (v4), active (v3)
	// v1 user.created                 a duplicate        Sam Example (v4), active (v3)
	// v6 user.deleted                 in order           no user
	// v5 user.status-updated          after the delete   no user
	// v7 user.created                 a new start        Sam (v7), pending (v7)
}
