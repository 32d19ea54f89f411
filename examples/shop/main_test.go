package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/jackc/pgx/v5"

	"github.com/ratchet/ratchet/ratchettest"
)

// truth gives each product's document and editors from the tables alone.
const truth = `
SELECT 'product:' || p.id, jsonb_strip_nulls(jsonb_build_object(
	'name', p.name, 'price', p.price::text, 'seller', s.name,
	'category', (
		WITH RECURSIVE up AS (
			SELECT name, parent, slug, 0 AS depth FROM categories WHERE slug = p.category
			UNION ALL SELECT c.name, c.parent, c.slug, depth + 1 FROM categories c JOIN up ON c.slug = up.parent
		) CYCLE slug SET again USING walked
		SELECT jsonb_agg(name ORDER BY depth DESC) FROM up WHERE NOT again),
	'reviews', (SELECT count(*) FROM reviews WHERE product_id = p.id),
	'average', (SELECT avg(stars) FROM reviews WHERE product_id = p.id),
	'latest', (
		SELECT jsonb_agg(to_jsonb(r) || jsonb_build_object('written', replace(to_jsonb(written) #>> '{}', '+00:00', 'Z')) ORDER BY written DESC, id DESC)
		FROM (SELECT * FROM reviews WHERE product_id = p.id ORDER BY written DESC, id DESC LIMIT 3) r))),
	ARRAY(SELECT DISTINCT 'user:' || editor FROM unnest(p.editors || s.owner) editor WHERE editor IS NOT NULL)
FROM products p LEFT JOIN sellers s ON s.id = p.seller_id`

// stores is what OpenSearch and OpenFGA hold, or should.
type stores struct {
	Documents map[string]any
	Tuples    []string
}

func (r *rig) wanted() (stores, error) {
	want := stores{Documents: map[string]any{}}
	var id string
	var document any
	var editors []string
	rows, _ := r.db.Query(r.Context(), truth)
	_, err := pgx.ForEachRow(rows, []any{&id, &document, &editors}, func() error {
		want.Documents[id], document = document, nil
		for _, editor := range editors {
			want.Tuples = append(want.Tuples, id+" editor "+editor)
		}
		return nil
	})
	slices.Sort(want.Tuples)
	return want, err
}

func (r *rig) held() (stores, error) {
	var found struct {
		Hits struct {
			Hits []struct {
				ID     string `json:"_id"`
				Source any    `json:"_source"`
			}
		}
	}
	got := stores{Documents: map[string]any{}}
	if err := call(http.MethodGet, r.index+"/_search?size=10000", "", &found); err != nil {
		return got, err
	}
	for _, hit := range found.Hits.Hits {
		got.Documents[hit.ID] = hit.Source
	}
	for token := ""; ; {
		var page struct {
			Tuples []struct {
				Key struct{ Object, Relation, User string }
			}
			Token string `json:"continuation_token"`
		}
		if err := call(http.MethodPost, r.store+"/read", fmt.Sprintf(`{"page_size": 100, "continuation_token": %q}`, token), &page); err != nil {
			return got, err
		}
		for _, tuple := range page.Tuples {
			got.Tuples = append(got.Tuples, tuple.Key.Object+" "+tuple.Key.Relation+" "+tuple.Key.User)
		}
		if token = page.Token; token == "" {
			slices.Sort(got.Tuples)
			return got, nil
		}
	}
}

// inStep waits until the stores hold what the tables say, and returns that.
func (r *rig) inStep() (got stores) {
	r.Helper()
	ratchettest.Eventually(r.T, func() error {
		want, err := r.wanted()
		if err != nil {
			return err
		}
		if got, err = r.held(); err != nil {
			return err
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-12, 0)); diff != "" {
			return fmt.Errorf("(-tables +stores) %.3000s", diff)
		}
		return nil
	})
	return got
}

// The page shows the first document, and then the SQL that changes it.
func TestThePage(t *testing.T) {
	r := newRig(t)
	page := r.file("../../docs/shop.md")
	block := func(language string) string {
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(page)[1]
	}
	var shown any
	r.must(json.Unmarshal([]byte(block("json")), &shown))
	r.start("shop")
	want := stores{map[string]any{"product:1": shown}, []string{"product:1 editor user:ada", "product:1 editor user:grace"}}
	if diff := cmp.Diff(want, r.inStep()); diff != "" {
		t.Error(diff)
	}
	r.exec(block("sql"))
	if cmp.Equal(want.Documents, r.inStep().Documents) {
		t.Error("the page's SQL changed nothing")
	}
	if output, err := r.command("shop", "status").CombinedOutput(); !strings.Contains(string(output), "of WAL held") {
		t.Errorf("status: %v: %s", err, output)
	}
	if lines := strings.Count(r.file("main.go"), "\n"); lines >= 150 {
		t.Errorf("the page promises under 150 lines, and there are %d", lines)
	}
}

var seed = flag.Uint64("seed", 1, "the history that TestRandomTransactionsWithKills tries")

func TestRandomTransactionsWithKills(t *testing.T) {
	r := newRig(t)
	r.exec(`INSERT INTO sellers SELECT n, 'Seller ' || n, 'owner' || n FROM generate_series(2, 9) n;
		INSERT INTO categories SELECT 'c/' || n || ' é', 'Category ' || n FROM generate_series(0, 9) n;
		INSERT INTO products SELECT n, 'Product ' || n, n / 7.0, n % 9 + 1, 'c/' || n % 10 || ' é' FROM generate_series(2, 150) n;
		INSERT INTO reviews (product_id, stars, text) SELECT n % 40 + 1, n % 5 + 1, 'Review ' || n FROM generate_series(1, 400) n`)
	shops := []*process{r.start("shop"), r.start("shop")}

	var committed atomic.Int64
	var writers sync.WaitGroup
	ctx, quiet := context.WithCancel(t.Context())
	defer writers.Wait()
	defer quiet()
	for writer := range uint64(2) {
		writers.Go(func() { r.writeAtRandom(ctx, rand.New(rand.NewPCG(*seed, writer+1)), &committed) })
	}
	busy := func(transactions int64) {
		goal := committed.Load() + transactions
		ratchettest.Until(t, "more has been written", func() bool { return committed.Load() >= goal })
	}
	restart := func(processes ...*process) func() {
		return func() {
			for _, p := range processes {
				p.kill()
			}
			busy(10)
			for _, p := range processes {
				p.start()
			}
		}
	}
	crash := func() {
		r.postgres.Crash()
		r.postgres.Start()
		r.db.Reset()
	}
	faults := []func(){restart(shops[0]), restart(shops[1]), restart(shops...), restart(r.nats), restart(r.nats), crash, crash}
	random := rand.New(rand.NewPCG(*seed, 0))
	for _, i := range random.Perm(len(faults)) {
		// Each fault waits for a change to get through, so that it strikes a shop at work.
		name := fmt.Sprint("Fault ", i)
		r.exec(`INSERT INTO products VALUES (1000, '` + name + `', 1) ON CONFLICT (id) DO UPDATE SET name = excluded.name`)
		ratchettest.Until(t, name+" is indexed", func() bool {
			var got struct{ Name string }
			return call(http.MethodGet, r.index+"/_source/product:1000", "", &got) == nil && got.Name == name
		})
		busy(20 + random.Int64N(40))
		faults[i]()
	}
	busy(20)
	quiet()
	writers.Wait()
	got := r.inStep()
	t.Logf("%d transactions left %d documents and %d tuples", committed.Load(), len(got.Documents), len(got.Tuples))
}

// changes are statements on $p and $q, products; $s, a seller; $c and $d, categories; and $n, any number.
var changes = []string{
	`INSERT INTO products VALUES ($p, 'Product $n', $n / 100.0, (SELECT id FROM sellers WHERE id = $s), (SELECT slug FROM categories WHERE slug = $c)) ON CONFLICT DO NOTHING`,
	`UPDATE products SET name = 'Product "$n"', price = $n / 100.0 WHERE id = $p`,
	`UPDATE products SET seller_id = (SELECT id FROM sellers WHERE id = $s), editors = ARRAY['user$s', 'owner1'] WHERE id = $p`,
	`UPDATE products SET category = (SELECT slug FROM categories WHERE slug = $c), editors = '{}' WHERE id = $p`,
	`UPDATE products SET id = $q WHERE id = $p`,
	`DELETE FROM products WHERE id = $p AND $s < 5`,
	`INSERT INTO sellers VALUES ($s, 'Seller $n', 'owner$n') ON CONFLICT (id) DO UPDATE SET name = excluded.name, owner = excluded.owner`,
	`DELETE FROM sellers WHERE id = $s AND $n % 10 = 0`,
	`INSERT INTO categories VALUES ($c, 'Category $n') ON CONFLICT (slug) DO UPDATE SET name = excluded.name`,
	`UPDATE categories SET parent = (SELECT slug FROM categories WHERE slug = $d) WHERE slug = $c`,
	`DELETE FROM categories WHERE slug = $c AND $n % 10 = 0`,
	`INSERT INTO reviews (product_id, stars, text) SELECT id, ($n + k) % 5 + 1, 'Review $n' FROM products, generate_series(1, $s % 4) k WHERE id = $p`,
	`UPDATE reviews SET stars = $n % 5 + 1, written = now() WHERE product_id = $p AND id % 3 = $n % 3`,
	`UPDATE reviews SET product_id = $q WHERE product_id = $p AND id % 2 = 0`,
	`DELETE FROM reviews WHERE product_id = $p AND id % 4 = $n % 4`,
}

func (r *rig) writeAtRandom(ctx context.Context, random *rand.Rand, committed *atomic.Int64) {
	number := func(limit int) string { return fmt.Sprint(random.IntN(limit)) }
	for ctx.Err() == nil {
		var sql string
		for range 1 + random.IntN(4) {
			sql += strings.NewReplacer("$p", number(160), "$q", number(160), "$s", number(10), "$n", number(100_000),
				"$c", "'c/"+number(10)+" é'", "$d", "'c/"+number(12)+" é'").Replace(changes[random.IntN(len(changes))]) + ";"
		}
		// A transaction that fails, on a constraint, in a deadlock or in a crash, is part of the history.
		if _, err := r.db.Exec(r.Context(), sql); err == nil {
			committed.Add(1)
		}
		time.Sleep(40 * time.Millisecond)
	}
}
