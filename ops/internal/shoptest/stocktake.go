package shoptest

import (
	"context"
	"errors"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ratchet/ratchet/internal/core"
)

// stocktake is an activity whose state is the key stocktake.{depot} of the bucket "shop":
// how many of 10 shelves are counted, or else a problem.
func stocktake(js jetstream.JetStream, depot string) core.Activity {
	subject := "$KV.shop.stocktake." + depot
	set := func(state, answer string) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) {
			_, err := js.Publish(ctx, subject, []byte(state))
			return answer, err
		}
	}
	return core.Activity{
		Kind: "stocktake", Name: depot,
		Report: func(ctx context.Context) (core.Report, error) {
			report := core.Report{Summary: "all shelves are counted", Facts: []core.Fact{{Name: "shelves", Value: "10"}}}
			stream, err := js.Stream(ctx, "KV_shop")
			if err != nil {
				return report, err
			}
			state, err := stream.GetLastMsgForSubject(ctx, subject)
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				return report, nil
			} else if err != nil {
				return report, err
			}
			if done, err := strconv.ParseUint(string(state.Data), 10, 64); err != nil {
				report.Summary, report.Problem = "stopped", string(state.Data)
			} else if done < 10 {
				report.Summary, report.Done, report.Total = "counting", done, 10
			}
			return report, nil
		},
		Actions: []core.Action{
			{Name: "start", Help: "Count every shelf.", Do: set("0", "Counting "+depot+".")},
			{Name: "abandon", Help: "Stop counting.", Warning: "What was counted is lost.", Do: set("10", "Abandoned.")},
		},
	}
}
