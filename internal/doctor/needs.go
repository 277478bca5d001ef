package doctor

import "context"

// A need returns the zero finding when it is met.
type need func(context.Context, *exam) finding

func unless(met bool, otherwise finding) finding {
	if met {
		return finding{}
	}
	return otherwise
}

func legate(_ context.Context, e *exam) finding {
	return unless(e.consulK8s == nil, unused("legate is not installed"))
}

func acls(_ context.Context, e *exam) finding {
	return unless(e.values.Global.ACLs.ManageSystemACLs, unused("global.acls.manageSystemACLs is false"))
}

func settings(_ context.Context, e *exam) finding {
	return unless(e.connection != nil, unchecked("it needs the servers' address and CA"))
}

func registration(_ context.Context, e *exam) finding {
	return unless(e.statuses["webhook-registration"] != Failed, unchecked("it needs the webhook's registration"))
}

func leader(_ context.Context, e *exam) finding {
	return unless(e.client != nil, unchecked("it needs a Consul server that answers and has a leader"))
}

func operator(_ context.Context, e *exam) finding {
	return unless(e.view != nil, unchecked("it needs the operator's token"))
}

func soundMethod(_ context.Context, e *exam) finding {
	return unless(e.statuses["auth-method"] != Failed, unchecked("it needs the auth method"))
}

func workingLogin(_ context.Context, e *exam) finding {
	return unless(e.statuses["auth-method"] != Failed && e.statuses["login"] != Failed, unchecked("it needs a working login"))
}

// agents is met if anything suggests that agents are meant to run: plain workloads need no gossip.
func agents(ctx context.Context, e *exam) finding {
	pods, err := e.listPods(ctx)
	wanted := err != nil || e.values.ClientEnabled() || len(e.values.Client.Join) > 0 || e.values.Global.GossipEncryption.IsSet()
	for _, pod := range pods {
		wanted = wanted || pod.agent != nil
	}
	for _, namespace := range e.optedIn {
		wanted = wanted || hasSidecars(&namespace)
	}
	return unless(wanted, unused("this cluster runs no agents, and its settings name none"))
}

func podInit(_ context.Context, e *exam) finding {
	return unless(loginContainer(e.pod) != nil, unused("the pod was not injected"))
}

func podLogin(ctx context.Context, e *exam) finding {
	if missing := podInit(ctx, e); missing.status != "" {
		return missing
	}
	return unless(argumentsOf(loginContainer(e.pod)).method() != "", unused("the pod does not log in"))
}

func podAgent(_ context.Context, e *exam) finding {
	return unless(agentOf(e.pod) != nil, unused("the pod runs no agent"))
}

func podStarted(_ context.Context, e *exam) finding {
	if hasEnded(e.pod) {
		return unused("the pod has ended")
	}
	return unless(e.statuses["pod-init"] == OK, unchecked("it needs the init container to have finished"))
}
