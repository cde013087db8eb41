// Command provision gets the control plane's programs ahead of the tests, which
// would hide its progress and count it against their timeout.
package main

import (
	"context"
	"log"

	"github.com/muster/muster/test/cluster"
)

func main() {
	if _, err := cluster.Provision(context.Background()); err != nil {
		log.Fatal(err)
	}
}
