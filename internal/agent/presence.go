package agent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"

	"k8s.io/apimachinery/pkg/types"
)

// A presence tells a single run that an agent stays on this host for the same
// Node and instance. It is an abstract socket, which carries nothing. A pod on
// the host's network shares it with the host, and it ends with its process.
type presence struct {
	node   types.UID
	socket net.PacketConn
}

func presenceAddress(node types.UID, instance string) string {
	return fmt.Sprintf("@muster/%.16x", sha256.Sum256([]byte(string(node)+"/"+instance)))
}

// show is best effort: no other program can keep the agent from running by taking the name.
func (p *presence) show(ctx context.Context, node types.UID, instance string) {
	if node != "" && (node != p.node || p.socket == nil) {
		p.end()
		p.node = node
		p.socket, _ = new(net.ListenConfig).ListenPacket(ctx, "unixgram", presenceAddress(node, instance))
	}
}

func (p *presence) end() {
	if p.socket != nil {
		_ = p.socket.Close()
	}
}

// refuseBesideAgent fails if a single run would undo a running agent's keys, and free its slots.
func (a *Agent) refuseBesideAgent(ctx context.Context) error {
	node, err := a.readNode(ctx)
	if node == nil {
		return err
	}
	socket, err := new(net.Dialer).DialContext(ctx, "unixgram", presenceAddress(node.UID, a.snapshot.Load().Config.Instance))
	if err == nil {
		_ = socket.Close()
		return fmt.Errorf("an agent for Node %s is running on this host, and the two would remove each other's keys; stop it, or give this run another --instance", node.Name)
	}
	return nil
}
