// Package deploy holds the image and the Helm chart of voting-api, and the
// tests that show it can be installed.
package deploy
