package embedded

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
)

// Frame is one message on its way through a Proxy. Its bytes are valid only during the call that gets it.
type Frame struct {
	ToServer bool   // a client's publish or request; false for a delivery or a reply to the client
	Client   string // the name that the client connected with
	Subject  string // for a delivery from a consumer, the subject that the message is stored under
	Reply    string
	Header   []byte // as on the wire; empty if there is none
	Data     []byte
}

// Match picks frames. A proxy calls it for one frame at a time, and it must not call the proxy.
type Match func(Frame) bool

// operation is one unit of the NATS protocol: a control line and, for a message, its payload.
type operation struct {
	line    []byte // without the line end
	payload []byte // header and data; nil if this is not a message
}

// readOperation appends the next operation's bytes to buf. The operation points into the result.
func readOperation(r *bufio.Reader, buf []byte) ([]byte, operation, error) {
	start := len(buf)
	line, err := r.ReadSlice('\n')
	if err != nil {
		return buf, operation{}, err
	}
	buf = append(buf, line...)
	op := operation{line: bytes.TrimSpace(buf[start:])}
	switch string(op.verb()) {
	case "PUB", "HPUB", "MSG", "HMSG", "RMSG":
	default:
		return buf, op, nil
	}
	size, err := strconv.ParseUint(string(op.line[bytes.LastIndexByte(op.line, ' ')+1:]), 10, 27)
	if err != nil {
		return buf[:start], operation{}, fmt.Errorf("message size: %w", err)
	}
	from, total := len(buf), int(size)+len("\r\n")
	buf = slices.Grow(buf, total)[:from+total]
	if _, err := io.ReadFull(r, buf[from:]); err != nil {
		return buf[:start], operation{}, err
	}
	op.payload = buf[from : from+int(size)]
	return buf, op, nil
}

func (op operation) verb() []byte {
	verb, _, _ := bytes.Cut(op.line, []byte(" "))
	return verb
}

// senderName is the name in a client's CONNECT, or in the INFO of a server that dialled a route. Only the
// first counts: a route's later INFOs tell of other servers.
func (op operation) senderName() string {
	verb, body, _ := bytes.Cut(op.line, []byte(" "))
	var hello struct {
		Name       string `json:"name"`
		ServerName string `json:"server_name"`
		Cluster    string `json:"cluster"`
	}
	switch {
	case len(body) == 0 || json.Unmarshal(body, &hello) != nil:
		return ""
	case string(verb) == "CONNECT" && hello.Cluster == "":
		return hello.Name
	}
	return hello.ServerName
}

// frame parses "VERB subject [sid] [reply] [header size] size".
func (op operation) frame(toServer bool, client string) Frame {
	f := Frame{ToServer: toServer, Client: client, Data: op.payload}
	args := bytes.Fields(op.line)
	args = args[1 : len(args)-1]
	if op.line[0] == 'H' && len(args) > 0 {
		size, _ := strconv.Atoi(string(args[len(args)-1]))
		size = max(0, min(size, len(op.payload)))
		f.Header, f.Data, args = op.payload[:size], op.payload[size:], args[:len(args)-1]
	}
	if len(args) > 0 {
		f.Subject = string(args[0])
	}
	if toServer && len(args) == 2 || len(args) == 3 {
		f.Reply = string(args[len(args)-1])
	}
	return f
}
