// Command muster keeps a Kubernetes Node true to the machine under it.
package main

import "github.com/muster/muster/internal/cli"

// version is set by the linker.
var version string

func main() { cli.Main(version) }
