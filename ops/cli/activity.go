package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/internal/text"
)

const showAction = "show"

// activityCommands returns a command for each kind of activity, unless parser has one of that name.
func (e *Env) activityCommands(parser *kong.Kong) (commands []kong.Option, _ error) {
	api, err := e.Declared(e.Context)
	if err != nil {
		return nil, err
	}
	defer api.Close()
	byKind := map[string]*activityCommand{}
	var kinds []string
	for _, activity := range api.Activities() {
		if byKind[activity.Kind] == nil {
			byKind[activity.Kind], kinds = &activityCommand{kind: activity.Kind}, append(kinds, activity.Kind)
		}
		byKind[activity.Kind].add(activity)
	}
	for _, kind := range kinds {
		if c := byKind[kind]; !hasCommand(parser, kind) {
			commands = append(commands, kong.DynamicCommand(kind, c.summary(), "", c))
		}
	}
	return commands, nil
}

// An activityCommand is the command of one kind of activity.
type activityCommand struct {
	Action string `arg:"" optional:"" help:"What to do. The default is show."`
	Name   string `arg:"" optional:"" help:"Which one, if there are several."`
	detachFlag
	yesFlag
	jsonFlag

	kind    string
	names   []string
	actions []ops.Action
}

func (c *activityCommand) add(activity ops.Activity) {
	c.names = append(c.names, activity.Name)
	for _, action := range activity.Actions {
		if !c.has(action.Name) {
			c.actions = append(c.actions, action)
		}
	}
}

func (c *activityCommand) has(action string) bool {
	return slices.ContainsFunc(c.actions, func(a ops.Action) bool { return a.Name == action })
}

// summary is the command's line in the help.
func (c *activityCommand) summary() string {
	if len(c.actions) == 1 && c.has("") {
		return c.actions[0].Help
	}
	return fmt.Sprintf("For %s: %s.", strings.Join(c.names, ", "), strings.Join(c.verbs(), ", "))
}

func (c *activityCommand) verbs() []string {
	verbs := []string{showAction}
	for _, action := range c.actions {
		if action.Name != "" {
			verbs = append(verbs, action.Name)
		}
	}
	return verbs
}

func (c *activityCommand) Help() string {
	help := fmt.Sprintf("Actions:\n\n    %-10s Show its state.\n", showAction)
	for _, action := range c.actions {
		help += fmt.Sprintf("    %-10s %s\n", cmp.Or(action.Name, "NAME"), action.Help)
	}
	return help
}

// Validate also takes the name before the action. A name alone calls for the action without a name, if there is one.
func (c *activityCommand) Validate() error {
	if slices.Contains(c.names, c.Action) && !slices.Contains(c.verbs(), c.Action) {
		c.Action, c.Name = c.Name, c.Action
	}
	if c.Action == "" && (c.Name == "" || !c.has("")) {
		c.Action = showAction
	}
	if c.Name == "" && len(c.names) == 1 {
		c.Name = c.names[0]
	}
	switch {
	case c.Action != showAction && !c.has(c.Action) && c.has(""):
		return fmt.Errorf("%q is not one of %s", c.Action, strings.Join(c.names, ", "))
	case c.Action != showAction && !c.has(c.Action):
		return fmt.Errorf("%q is no action: choose from %s", c.Action, strings.Join(c.verbs(), ", "))
	case !slices.Contains(c.names, c.Name) && (c.Name != "" || c.Action != showAction):
		return fmt.Errorf("say which one: %s", strings.Join(c.names, ", "))
	}
	return nil
}

func (c *activityCommand) Run(env *Env) error {
	if c.Action == showAction {
		return env.run(c.jsonFlag, c.show)
	}
	return env.run(c.jsonFlag, c.act)
}

func (c *activityCommand) show(ctx context.Context, s *session) error {
	var shown []ops.Activity
	for _, name := range c.names {
		if c.Name != "" && c.Name != name {
			continue
		}
		activity, err := s.api.Activity(ctx, c.kind, name)
		if err != nil {
			return err
		}
		shown = append(shown, activity)
	}
	s.result(shown, func() {
		for _, activity := range shown {
			s.activity(activity)
			var rows table
			for _, fact := range activity.Facts {
				rows.row(fact.Name, fact.Value)
			}
			s.table("  ", rows)
		}
	})
	return nil
}

func (c *activityCommand) act(ctx context.Context, s *session) error {
	answer, err := s.api.Act(ctx, c.kind, c.Name, c.Action, func(warning string) bool { return s.confirm(ctx, c.yesFlag, warning+" Go on?") })
	if errors.Is(err, ops.ErrDeclined) {
		return errors.New("nothing was done: answer y, or give --yes")
	}
	if err != nil {
		return err
	}
	if !s.json {
		s.line("%s", answer)
	}
	activity, err := s.api.Activity(ctx, c.kind, c.Name)
	follow := err == nil && activity.Total > 0 && !s.warnIfStopped(ctx) && !c.Detach
	if follow {
		activity, err = s.api.AwaitActivity(ctx, c.kind, c.Name, s.progress)
	}
	if err != nil {
		s.remark("The work goes on in the service. See how far it is with %s.", text.Command([]string{c.kind}))
		return err
	}
	s.result(struct {
		Answer   string       `json:"answer"`
		Activity ops.Activity `json:"activity"`
	}{answer, activity}, func() { s.activity(activity) })
	if follow && activity.Problem != "" {
		return errors.New(activity.Problem)
	}
	return nil
}

func (p *printer) activity(a ops.Activity) {
	progress := ""
	if a.Total > 0 {
		progress = fmt.Sprintf(" (%s of %s)", text.Count(a.Done), text.Count(a.Total))
	}
	p.line("%s: %s%s", a.Title(), cmp.Or(a.Summary, "nothing is under way"), progress)
	if a.Problem != "" {
		p.line("  %s", a.Problem)
	}
}
