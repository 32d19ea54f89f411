package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"time"
)

// bank is a client of an outside service over HTTP. Here the service is a stand-in, whose ledger is a file.
type bank struct{ *httptest.Server }

func (b *bank) score(ctx context.Context, p Payment) (int, error) {
	return call[int](ctx, http.MethodGet, fmt.Sprintf("%s/risk/%s/%d", b.URL, p.ID, p.Cents))
}

func (b *bank) ownersAnswer(ctx context.Context, p Payment) (string, error) {
	return call[string](ctx, http.MethodGet, b.URL+"/answers/"+p.ID)
}

func (b *bank) has(ctx context.Context, p Payment, entry string) (bool, error) {
	return call[bool](ctx, http.MethodGet, b.URL+"/ledger/"+p.ID+"/"+entry)
}

func (b *bank) book(ctx context.Context, p Payment, entry string) error {
	_, err := call[bool](ctx, http.MethodPost, b.URL+"/ledger/"+p.ID+"/"+entry)
	return err
}

func call[R any](ctx context.Context, method, url string) (reply R, _ error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return reply, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("the bank answered %s", response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply, err
}

// startBank starts the stand-in. It replies to a booking a second after making it, which is the worst time to die.
func startBank(ledger *os.File) *bank {
	mux := http.NewServeMux()
	handle := func(pattern string, answer func(id, detail string) (json string, err error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			reply, err := answer(r.PathValue("id"), r.PathValue("detail"))
			if err != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
			_, _ = fmt.Fprint(w, reply)
		})
	}
	handle("GET /risk/{id}/{detail}", func(id, amount string) (string, error) {
		cents, err := strconv.Atoi(amount)
		risk := min(cents/1000, 99)
		fmt.Printf("%s: risk %d\n", id, risk)
		return strconv.Itoa(risk), err
	})
	handle("GET /answers/{id}", func(id, _ string) (string, error) {
		fmt.Printf("%s: the owner did not confirm it\n", id)
		return `"declined"`, nil
	})
	handle("GET /ledger/{id}/{detail}", func(id, entry string) (string, error) {
		entries, err := os.ReadFile(ledger.Name())
		return strconv.FormatBool(strings.Contains(string(entries), id+" "+entry+"\n")), err
	})
	handle("POST /ledger/{id}/{detail}", func(id, entry string) (string, error) {
		_, err := fmt.Fprintln(ledger, id, entry)
		fmt.Printf("%s: %s\n", id, entry)
		time.Sleep(time.Second)
		return "true", err
	})
	return &bank{httptest.NewServer(mux)}
}
