package deploy

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestAlertRules(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		skipOutsideCI(t, "put promtool on PATH to run this test")
	}
	const rulesFile, casesFile = chart + "/files/alerts.yaml", "testdata/alerts.yaml"
	for _, args := range [][]string{{"check", "rules", rulesFile}, {"test", "rules", casesFile}} {
		if out, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
		}
	}

	rules, err := os.ReadFile(rulesFile)
	must(t, err)
	cases, err := os.ReadFile(casesFile)
	must(t, err)
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllSubmatch(rules, -1) {
		if !strings.Contains(string(cases), `alertname="`+string(alert[1])+`"`) {
			t.Errorf("%s has no case in which %s fires", casesFile, alert[1])
		}
	}
}
