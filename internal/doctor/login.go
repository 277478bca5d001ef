package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/consul/api"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/authmethod"
	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

// identity is who logs in, and where.
type identity struct{ namespace, account, method, audience string }

func (i identity) String() string { return i.namespace + "/" + i.account }

func (e *exam) audience() string {
	if e.values.AuthMethod.Type == config.MethodJWT {
		return e.values.Cluster().JWTAudience()
	}
	return ""
}

// loginResult has one of its errors, or a token that is logged out again, or both a token and logoutErr.
type loginResult struct {
	identity
	token                        *api.ACLToken
	mintErr, loginErr, logoutErr error
}

func (e *exam) login(ctx context.Context, who identity) loginResult {
	result := loginResult{identity: who}
	// Whoever has a namespace can pose as an installation there, and must not be sent another's token.
	if e.unconfirmed && who.namespace != e.namespace {
		result.mintErr = fmt.Errorf("%s was found by its labels alone: confirm it with --namespace %s", e.description, e.namespace)
		return result
	}
	spec := authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(contract.BearerLifetimeSeconds))}
	if who.audience != "" {
		spec.Audiences = []string{who.audience}
	}
	bearer, err := e.kube.Client.CoreV1().ServiceAccounts(who.namespace).
		CreateToken(ctx, who.account, &authenticationv1.TokenRequest{Spec: spec}, metav1.CreateOptions{})
	if result.mintErr = cmp.Or(err, ctx.Err()); result.mintErr != nil {
		return result
	}

	// Consul makes the token even if nobody waits for it, so an interruption must wait.
	ctx = context.WithoutCancel(ctx)
	limited, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	// The meta names no pod: the reaper would take the pod's own token for the stray.
	result.token, _, result.loginErr = e.client.ACL().Login(&api.ACLLoginParams{
		AuthMethod: who.method, BearerToken: bearer.Status.Token, Meta: map[string]string{contract.MetaComponent: "legate-doctor"},
	}, new(api.WriteOptions).WithContext(limited))
	if result.loginErr == nil {
		// A follower may not know the token yet.
		_, result.logoutErr = backoff.Retry(ctx, func() (*api.WriteMeta, error) {
			return e.client.ACL().Logout((&api.WriteOptions{Token: result.token.SecretID}).WithContext(ctx))
		}, backoff.WithMaxElapsedTime(e.Timeout))
	}
	return result
}

// checkLogin uses an account that no rule matches. Consul looks at the rules
// only once it has verified the token, so a refusal there is proof, and makes no token.
func (e *exam) checkLogin(ctx context.Context) finding {
	who := identity{e.namespace, authmethod.ProbeAccount(e.values.Cluster()), e.values.MethodName(), e.audience()}
	result := e.login(ctx, who)
	if apierrors.IsNotFound(result.mintErr) {
		who.account = "default"
		result = e.login(ctx, who)
	}
	if result.loginErr != nil && consul.Diagnose(result.loginErr).Class == consul.NoBindingRule {
		return ok("Consul verified a token of %s", who)
	}
	return e.judgeGrant(ctx, result, "")
}

// judgeGrant wants a token, with this role if one is named.
func (e *exam) judgeGrant(ctx context.Context, result loginResult, role string) finding {
	switch {
	case result.mintErr != nil:
		return unchecked("asking for a token of the service account %s: %v", result.identity, result.mintErr)
	case result.loginErr != nil:
		return e.explainLogin(ctx, result)
	case result.logoutErr != nil:
		return tokenLeft.because("accessor %s: %v", result.token.AccessorID, result.logoutErr)
	}
	var grants []string
	for _, link := range result.token.Roles {
		grants = append(grants, "role "+link.Name)
	}
	for _, service := range result.token.ServiceIdentities {
		grants = append(grants, "service "+service.ServiceName)
	}
	got := fmt.Sprintf("a login as %s gets %s", result.identity, cmp.Or(strings.Join(grants, ", "), "no role or service"))
	if role != "" && !slices.Contains(grants, "role "+role) {
		return rulesOutOfStep.because("%s, and not the role %s", got, role)
	}
	return ok("%s", got)
}

// Consul's error quotes the URL that it called, which names the Host to someone without a token.
var calledHost = regexp.MustCompile(`(https://[^/"\s]+)/apis/authentication\.k8s\.io/`)

// explainLogin narrows down what consul.Diagnose must leave open, since it can ask the cluster too.
func (e *exam) explainLogin(ctx context.Context, result loginResult) finding {
	err, host := result.loginErr, ""
	if result.method == e.values.MethodName() {
		host = e.method.host
	}
	if host == "" && e.consulK8s != nil && e.consulK8s.lacksHost {
		host = defaultHost
	}
	if match := calledHost.FindStringSubmatch(err.Error()); match != nil {
		host = match[1]
	}
	subject := fmt.Sprintf("a login to %s as %s", result.method, result.identity)
	if host != "" {
		subject += ", through " + host
	}
	isJWT := result.audience != ""
	var cause *Cause
	switch class := consul.Diagnose(err).Class; {
	case isInClusterHost(host) && class != consul.NoBindingRule && !e.hasLocalServers(ctx):
		cause = inClusterHost
	case errors.Is(err, context.DeadlineExceeded):
		return loginHangs.because("%s: no answer in %s", subject, e.Timeout)
	case class == consul.HostUntrusted && strings.Contains(err.Error(), "unknown authority") && host != "":
		cause = wrongHost
		if slices.Contains(authmethod.OwnHosts(ctx, *e.settings()), strings.TrimSuffix(host, ":443")) {
			return staleMethodCA.because("%s: %v", subject, err)
		}
	case class == consul.BearerRejected && !isJWT:
		cause = wrongHost
	case class == consul.ReviewerRejected && result.method == e.values.MethodName():
		if valid, known := e.reviewerIsValid(ctx); known && !valid {
			return reviewerRevoked.because("%s: %v", subject, err)
		} else if known {
			cause = wrongHost
		}
	}
	if cause == nil {
		return diagnosed(subject, err)
	}
	return cause.because("%s: %v", subject, err).and(e.ownHostsHint(ctx))
}

// reviewerIsValid asks this cluster about the token that the method's Host rejected.
func (e *exam) reviewerIsValid(ctx context.Context) (valid, known bool) {
	if e.method.reviewerToken == "" {
		return false, false
	}
	review, err := e.kube.Client.AuthenticationV1().TokenReviews().Create(ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: e.method.reviewerToken}}, metav1.CreateOptions{})
	return err == nil && review.Status.Authenticated, err == nil
}
