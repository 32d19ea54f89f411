package proof

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ratchet/ratchet"
	"github.com/ratchet/ratchet/ratchettest"
)

// A shelf is a parent. While it is private, its books are indexed without their notes.
type shelf struct {
	Edition   int    `json:"edition"`
	Private   bool   `json:"private"`
	Withdrawn string `json:"withdrawn" ratchet:"deleted"`
}

// A book needs its shelf and its publisher, if it names them. It can do without its sponsor.
type book struct {
	Edition   int    `json:"edition"`
	Shelf     string `json:"shelf"`
	Publisher string `json:"publisher"`
	Sponsor   string `json:"sponsor"`
	Note      string `json:"note"`
	Withdrawn string `json:"withdrawn" ratchet:"deleted"`
}

// gone is the message that removes a document. Any other starts with its edition.
const gone = "gone"

func shelfDocument(s shelf) string { return fmt.Sprintf("%d private=%t", s.Edition, s.Private) }

func bookDocument(b book, private bool, publisher, sponsor string) string {
	if private {
		b.Note = ""
	}
	return fmt.Sprintf("%d shelf=%s publisher=%s sponsor=%s note=%s", b.Edition, b.Shelf, publisher, sponsor, b.Note)
}

// declare is the program under test. Key shelf.s goes to subjects index.shelf.s and access.shelf.s.
func declare(e *ratchet.Engine, find func(context.Context, string) (string, error), more ...*ratchet.Sink) *ratchet.Lookup {
	index := ratchet.NewRequestSink(e, "index", confirm)
	access := ratchet.NewRequestSink(e, "access", confirm)
	directory := ratchet.NewLookup(e, "directory", find)
	send := func(b *ratchet.Builder, kind, document string) error {
		b.Send(index, ratchet.Message{Subject: "index." + kind + "." + b.ID(), Data: []byte(document)})
		b.Send(access, ratchet.Message{Subject: "access." + kind + "." + b.ID(), Data: []byte(document)})
		for _, sink := range more {
			b.Send(sink, ratchet.Message{Subject: kind + "." + b.ID(), Data: []byte(document)})
		}
		return nil
	}

	shelves := ratchet.SyncParent(e, ratchet.Entity[shelf]{
		Name: "shelf", Prefix: "shelf.",
		Build:  func(_ context.Context, b *ratchet.Builder, s shelf) error { return send(b, "shelf", shelfDocument(s)) },
		Remove: func(b *ratchet.Builder) error { return send(b, "shelf", gone) },
	}, ratchet.Share[shelf, bool]{
		From:    func(s shelf) bool { return s.Private },
		Revokes: func(_, private bool) bool { return private },
	})

	ratchet.Sync(e, ratchet.Entity[book]{
		Name: "book", Prefix: "book.",
		Build: func(_ context.Context, b *ratchet.Builder, record book) error {
			var private bool
			var publisher, sponsor string
			var err error
			if record.Shelf != "" {
				private, err = shelves.Get(b, record.Shelf)
			}
			if err == nil && record.Publisher != "" {
				publisher, err = directory.Get(b, record.Publisher)
			}
			if err == nil && record.Sponsor != "" {
				sponsor, err = directory.Optional(b, record.Sponsor)
			}
			if err != nil {
				return err
			}
			return send(b, "book", bookDocument(record, private, publisher, sponsor))
		},
		Remove: func(b *ratchet.Builder) error { return send(b, "book", gone) },
	})
	return directory
}

// queued is the reply of a sink that has only stored a message.
const queued = "QUEUED"

func confirm(reply []byte) error {
	if string(reply) == queued {
		return ratchet.ErrQueued
	}
	return ratchettest.Confirm(reply)
}

// catalogue is the newest good source records, and the names that the directory knows.
type catalogue struct {
	shelves map[string]shelf
	books   map[string]book
	listed  map[string]bool
	// renamed is added to every name in the directory.
	renamed string
}

// documents is what must be downstream, by source key: a plain function, with no history in it.
func (c *catalogue) documents() map[string]string {
	want := map[string]string{}
	for id, s := range c.shelves {
		if s.Withdrawn == "" {
			want["shelf."+id] = shelfDocument(s)
		}
	}
	for id, b := range c.books {
		_, shelved := want["shelf."+b.Shelf]
		publisher, unlisted := c.lookUp(b.Publisher)
		sponsor, _ := c.lookUp(b.Sponsor)
		if b.Withdrawn == "" && (b.Shelf == "" || shelved) && (b.Publisher == "" || unlisted == nil) {
			want["book."+id] = bookDocument(b, c.shelves[b.Shelf].Private, publisher, sponsor)
		}
	}
	return want
}

func (c *catalogue) lookUp(name string) (string, error) {
	if !c.listed[name] {
		return "", ratchet.ErrNotFound
	}
	return strings.ToUpper(name) + c.renamed, nil
}

// differences names a few of the keys whose documents are not as wanted.
func differences(where string, got, want map[string]string) error {
	var problems []error
	for key, document := range want {
		if got[key] != document {
			problems = append(problems, fmt.Errorf("%s has %s as %.80q, want %.80q", where, key, got[key], document))
		}
	}
	for key, document := range got {
		if _, wanted := want[key]; !wanted {
			problems = append(problems, fmt.Errorf("%s has %s as %.80q, want it gone", where, key, document))
		}
	}
	if len(problems) > 5 {
		problems = append(problems[:5], fmt.Errorf("and %d more", len(problems)-5))
	}
	return errors.Join(problems...)
}
