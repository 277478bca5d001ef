package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
)

// Serf's states, as /v1/agent/members gives them.
const (
	memberAlive  = 1
	memberFailed = 4
)

// joinTime is how long a new agent may take to start and join.
const joinTime = time.Minute

func addressOf(member *api.AgentMember) string {
	return net.JoinHostPort(member.Addr, strconv.Itoa(int(member.Port)))
}

// members is an error if the token hides any, since Consul then answers with a shorter list.
func (e *exam) members(ctx context.Context) ([]*api.AgentMember, error) {
	var members []*api.AgentMember
	meta, err := e.client.Raw().Query("/v1/agent/members", &members, reading(ctx))
	if err != nil {
		return nil, fmt.Errorf("listing the members: %w", err)
	}
	if meta.ResultsFilteredByACLs || len(members) == 0 {
		return nil, errors.New("listing the members needs a token that reads every node")
	}
	return members, nil
}

// in returns the member at the agent's address in that state, or nil. Its name may be the user's own choice.
func (a *agent) in(members []*api.AgentMember, status int) *api.AgentMember {
	for _, member := range members {
		if member.Status == status && member.Tags["role"] != "consul" && slices.Contains(a.addresses, addressOf(member)) {
			return member
		}
	}
	return nil
}

func (a *agent) judge(members []*api.AgentMember) finding {
	alive, failed := a.in(members, memberAlive), a.in(members, memberFailed)
	switch {
	case a.initFailed:
		return agentNotStarted.because("pod %s", a.pod)
	case a.started.IsZero():
		return unchecked("pod %s has not started", a.pod)
	case alive != nil:
		return ok("pod %s is alive as %s at %s", a.pod, alive.Name, addressOf(alive))
	case time.Since(a.started) < joinTime:
		return unchecked("pod %s has only just started", a.pod)
	case failed != nil:
		return agentFailed.because("pod %s, as %s at %s", a.pod, failed.Name, addressOf(failed))
	}
	return agentMissing.because("pod %s, expected at %s", a.pod, strings.Join(a.addresses, " or "))
}

func (e *exam) checkAgents(ctx context.Context) finding {
	pods, err := e.listPods(ctx)
	if err != nil {
		return unchecked("%v", err)
	}
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod podSummary) bool { return pod.agent == nil })
	if len(pods) == 0 {
		return unused("no pod runs an agent now")
	}
	members, err := e.members(ctx)
	if err != nil {
		return unchecked("%v", err)
	}
	var alive int
	var others []finding
	for _, pod := range pods {
		if found := pod.agent.judge(members); found.status == OK {
			alive++
		} else {
			others = append(others, found)
		}
	}
	// In a busy cluster some pod is always starting.
	if rest := worst(others...); rest.status == Failed || alive == 0 {
		return rest
	}
	return ok("%s alive", count(alive, "agent")).and(worst(others...).details...)
}

func (e *exam) hasLiveAgent(ctx context.Context) bool {
	pods, _ := e.listPods(ctx)
	members, _ := e.members(ctx)
	return slices.ContainsFunc(pods, func(pod podSummary) bool { return pod.agent != nil && pod.agent.in(members, memberAlive) != nil })
}
