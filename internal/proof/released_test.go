package proof

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/notes"
	"github.com/ratchet/ratchet/ratchettest"
)

// What the first release stores, byte for byte. $SEEN stands for the record's revision, and $NOW for the time.
var (
	releasedStates = map[string]string{
		"shelf.s": `{"ticket":"OLD.1","seen":$SEEN,"live":true,"creating":true,"sent":$NOW,"blind":true,` +
			`"share":{"live":true,"value":"false","of":$SEEN},"shared":"false"}`,
		"book.live":    `{"ticket":"OLD.2","seen":$SEEN,"live":true,"creating":true,"needs":[{"kind":"shelf","id":"s","value":"false"}],"sent":$NOW}`,
		"book.deleted": `{"ticket":"OLD.2","seen":$SEEN,"deleted":true,"removals":1,"sent":$NOW}`,
		"book.orphan":  `{"ticket":"OLD.2","seen":$SEEN,"waits":"needs shelf:late","needs":[{"kind":"shelf","id":"late","missing":true}]}`,
		"book.unlisted": `{"ticket":"OLD.2","seen":$SEEN,"waits":"needs directory:p",` +
			`"needs":[{"kind":"directory","id":"p","lookup":true,"missing":true}]}`,
		"book.refused": `{"ticket":"OLD.2","seen":$SEEN,"live":true,"creating":true,"waits":"retrying index","sent":$NOW,` +
			`"dirty":true,"attempts":1,"confirmed":[1234567890]}`,
		"book.claimed": `{"ticket":"OLD.3","seen":$SEEN,"live":true,"creating":true,"sent":$NOW}`,
	}
	releasedEntries = map[string]string{
		statePrefix + "edge.parent.shelf.s.0a":                        `["book.live"]`,
		statePrefix + "edge.parent.shelf.late.0b":                     `["book.orphan"]`,
		statePrefix + "edge.lookup.directory.p.0c":                    `["book.unlisted"]`,
		statePrefix + "note.book.orphan.waiting.needs=20shelf=3alate": `{"status":"waiting","kind":"book","id":"orphan","cause":"needs shelf:late","reason":"needs shelf:late","lane":"sync","key":"book.orphan"}`,
		statePrefix + "note.book.refused.waiting.retrying=20index":    `{"status":"waiting","kind":"book","id":"refused","cause":"retrying index","reason":"index: no","lane":"sync","key":"book.refused"}`,
		statePrefix + "ticket.OLD.3":                                  `{"lane":"sync","keys":["book.claimed"]}`,
		statePrefix + "firstpass":                                     `1700000000000000000`,
		statePrefix + "resync.DONE":                                   `{"id":"DONE","cause":"operator","started":"2027-01-01T00:00:00Z","done":7,"total":7,"finished":true,"after":9}`,
		jobsPrefix + "sync.asks.OLD-1":                                `{"asks":[{"k":"book.refused","w":"retry","t":7}]}`,
		jobsPrefix + "sync.task.probe.lookup=2edirectory=2ep":         `{"task":"probe","data":"eyJraW5kIjoiZGlyZWN0b3J5IiwiaWQiOiJwIiwibG9va3VwIjp0cnVlfQ=="}`,
		jobsPrefix + "sync.task.resync.first=20pass=5b=5d":            `{"task":"resync","data":"eyJpZCI6IlNDQU4iLCJjYXVzZSI6ImZpcnN0IHBhc3MiLCJ0aHJvdWdoIjozfQ=="}`,
	}
)

// storeAsReleased leaves NATS and the sinks as an instance of the first release does.
func (w *world) storeAsReleased() {
	ctx := w.t.Context()
	for name, retention := range map[string]jetstream.RetentionPolicy{stateStream: jetstream.LimitsPolicy, jobsStream: jetstream.WorkQueuePolicy} {
		_, err := w.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: name, Subjects: []string{map[string]string{stateStream: statePrefix, jobsStream: jobsPrefix}[name] + ">"},
			Metadata: map[string]string{"ratchet.format": "1"}, Retention: retention, MaxMsgsPerSubject: 1,
			Discard: jetstream.DiscardNew, AllowDirect: true, AllowMsgTTL: true,
		})
		w.must(err)
	}
	config := w.oldConsumer().CachedInfo().Config
	config.MaxDeliver, config.Metadata = -1, map[string]string{"ratchet.program": program}
	_, err := w.js.UpdateConsumer(ctx, sourceStream, config)
	w.must(err)

	w.putShelf("s", shelf{})
	w.putBooks(book{Shelf: "s", Note: "secret"}, "live")
	w.putBooks(book{Shelf: "late"}, "orphan")
	w.putBooks(book{Publisher: "p"}, "unlisted")
	w.putBooks(book{}, "refused", "claimed")
	w.remove("book.deleted", "DEL")
	source, err := w.js.Stream(ctx, sourceStream)
	w.must(err)
	for key, state := range releasedStates {
		w.must(w.steal(ctx))
		stored, err := source.GetLastMsgForSubject(ctx, revision(key, nil).Subject)
		w.must(err)
		fill := strings.NewReplacer("$SEEN", fmt.Sprintf(`{"r":%d,"t":%d}`, stored.Sequence, stored.Time.UnixNano()), "$NOW", fmt.Sprint(time.Now().UnixMicro())).Replace
		w.write(&nats.Msg{Subject: statePrefix + "record." + key, Data: []byte(fill(state))})
		if key == "shelf.s" {
			w.write(&nats.Msg{Subject: statePrefix + "share.parent.shelf.s", Data: []byte(fill(`{"live":true,"value":"false","of":$SEEN}`))})
		}
	}
	for subject, data := range releasedEntries {
		w.write(&nats.Msg{Subject: subject, Data: []byte(data)})
	}
	for _, key := range []string{"shelf.s", "book.live"} {
		for _, sink := range []string{"index.", "access."} {
			_, err := w.js.Conn().Request(sink+key, []byte(w.wanted()[key]), time.Minute)
			w.must(err)
		}
		w.write(&nats.Msg{Subject: "$KV." + markerBucket + "." + key, Data: []byte("1")})
	}
	w.write(&nats.Msg{Subject: "$KV." + markerBucket + ".book.deleted", Data: []byte("!del")})
}

func TestWhatTheFirstReleaseStoredGoesOn(t *testing.T) {
	w := newWorld(t)
	w.storeAsReleased()
	w.stores = stores{newStore("batch", batched)}
	w.start(withShortLease)
	w.drain() // the retry, the dead instance's claim, and the batch sink, which adopts nothing
	w.awaitPass()
	w.awaitPass()
	for key, want := range map[string]int{"shelf.s": 1, "book.live": 1, "book.deleted": 0} {
		if sent := history(w.index, key); len(sent) != want {
			t.Errorf("the upgrade has sent %s: %q", key, sent)
		}
	}
	w.awaitNotes(notes.Waiting, "book.orphan")
	if left := w.stateKeys("resync.*") + w.stateKeys("firstpass"); left > 0 {
		t.Errorf("%d entries of finished scans are left", left)
	}

	w.list("p")
	w.putShelf("late", shelf{})
	w.putShelf("s", shelf{Private: true})
	ratchettest.Eventually(t, w.quiet)
	w.awaitNotes(notes.Waiting)
}
