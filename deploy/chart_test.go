package deploy

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const chart = "helm/voting-api"

func helm(t *testing.T, args ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath("helm"); err != nil {
		skipOutsideCI(t, "put helm on PATH to run this test")
	}
	cmd := exec.CommandContext(t.Context(), "helm", args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull)
	var problems strings.Builder
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		return "", errors.New(string(out) + problems.String())
	}
	return string(out), nil
}

// manifests are the rendered objects, by kind.
type manifests map[string]any

func render(t *testing.T, args ...string) manifests {
	t.Helper()
	_, err := helm(t, append([]string{"lint", "--strict", chart}, args...)...)
	must(t, err)
	out, err := helm(t, append([]string{"template", "prod", chart}, args...)...)
	must(t, err)
	all := manifests{}
	for documents := yaml.NewDecoder(strings.NewReader(out)); ; {
		var object map[string]any
		err := documents.Decode(&object)
		if errors.Is(err, io.EOF) {
			return all
		}
		must(t, err)
		all[object["kind"].(string)] = object
	}
}

// expect follows paths of keys and indexes, in which "pod" and "container" are short for the Deployment's.
func (m manifests) expect(t *testing.T, want map[string]any) {
	t.Helper()
	const pod = "Deployment spec template spec "
	for path, value := range want {
		var got any = map[string]any(m)
		for step := range strings.FieldsSeq(strings.NewReplacer("pod ", pod, "container ", pod+"containers 0 ").Replace(path)) {
			list, _ := got.([]any)
			if i, err := strconv.Atoi(step); err == nil && i < len(list) {
				got = list[i]
				continue
			}
			object, _ := got.(map[string]any)
			got = object[step]
		}
		if got != value {
			t.Errorf("%s is %#v, want %#v", path, got, value)
		}
	}
}

func TestChartDefaults(t *testing.T) {
	render(t).expect(t, map[string]any{
		"Deployment metadata name":                         "prod-voting-api",
		"pod terminationGracePeriodSeconds":                45,
		"pod securityContext runAsNonRoot":                 true,
		"container securityContext readOnlyRootFilesystem": true,
		"container resources limits cpu":                   "500m",
		"container resources limits memory":                "512Mi",
		"container livenessProbe httpGet path":             "/livez",
		"container readinessProbe httpGet path":            "/readyz",
		"container env 0 value":                            "nats://nats:4222",
		"container env 1 value":                            "8080",
		"PodDisruptionBudget spec maxUnavailable":          1,
		"ServiceMonitor":                                   nil,
		"PrometheusRule":                                   nil,
	})
}

func TestChartWithEverythingOn(t *testing.T) {
	all := render(t, "--set", "nats.secretName=nats-user,nats.credsKey=user.creds,env.INVITES_ENABLED=true,nodeSelector.pool=small",
		"--set", "secretEnv.ITX_CLIENT_PRIVATE_KEY.name=itx,secretEnv.ITX_CLIENT_PRIVATE_KEY.key=pem",
		"--set", "serviceMonitor.enabled=true,serviceMonitor.labels.team=a,alerts.enabled=true")
	all.expect(t, map[string]any{
		"container env 0 value":                       "true",
		"container env 1 name":                        "NATS_CREDS",
		"container env 1 value":                       "/etc/nats/user.creds",
		"container env 4 valueFrom secretKeyRef name": "itx",
		"container volumeMounts 0 mountPath":          "/etc/nats",
		"pod volumes 0 secret secretName":             "nats-user",
		"pod nodeSelector pool":                       "small",
		"ServiceMonitor metadata labels team":         "a",
		"ServiceMonitor spec endpoints 0 path":        "/metrics",
		"Secret":                                      nil,
	})
	if rules, _ := yaml.Marshal(all["PrometheusRule"]); !strings.Contains(string(rules), "alert: VotingApiDown") || strings.Contains(string(rules), "job=~") {
		t.Errorf("the rules are not narrowed to voting-api:\n%s", rules)
	}
}

func TestChartRefusesUnsafeValues(t *testing.T) {
	for values, want := range map[string]string{
		"terminationGracePeriodSeconds=30": "must be over 35",
		"env.NATS_PASSWORD=x":              "move it from env to secretEnv",
		"env.PORT=9000":                    "PORT is already set",
		"nats.credsKey=user.creds":         "nats.secretName must name",
		"secretEnv.NATS_TOKEN.name=nats":   "secretEnv.NATS_TOKEN needs a key",
	} {
		if _, err := helm(t, "template", chart, "--set", values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", values, err, want)
		}
	}
}
