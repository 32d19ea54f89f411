package main

func syncCases() []comparison { return nil }
