//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// This file is the suite's table of contents. Each test can run alone, and this order needs the fewest installs.

// None of these runs an agent of its own, which the first relies on.
func TestPlainWorkloads(t *testing.T) {
	install(t)
	subtests(t, map[string]func(*testing.T){
		"NodeAgentAnswersUDPForAMinute":          nodeAgentAnswersUDPForAMinute,
		"RegistersOnlyItsOwnServiceByHTTP":       func(t *testing.T) { registersOnlyItsOwnService(t, "http", contract.HTTPPort) },
		"UnlabelledNamespaceIsUntouched":         unlabelledNamespaceIsUntouched,
		"PodCreatedWithTheLabelComesUp":          podCreatedWithTheLabelComesUp,
		"TokenSurvivesALivenessRestart":          tokenSurvivesALivenessRestart,
		"RerunInitKeepsItsToken":                 rerunInitKeepsItsToken,
		"AppsInitContainerHasTheToken":           appsInitContainerHasTheToken,
		"EachUserOfARestrictedPodReadsItsToken":  eachUserOfARestrictedPodReadsItsToken,
		"WithoutAutomountSeesNoKubernetesToken":  appWithoutAutomountSeesNoKubernetesToken,
		"ReplacedPodLosesItsTokenAndOnlyThatOne": replacedPodLosesItsTokenAndTheSuccessorKeepsIts,
		"WebhookReplicasServeUnderOneCA":         replicasServeUnderOneCA,
	})
}

func TestNodeAgentIsReplaced(t *testing.T) {
	install(t)
	t.Run("AfterLeavingItStillAnswersUDP", restartedNodeAgentStillAnswersUDP)
	t.Run("AfterAForcedDeletionItKeepsItsID", forceDeletedNodeAgentRejoinsUnderItsID)
}

func TestOwnAgentsJoin(t *testing.T) {
	install(t)
	tests := ownAgentTests()
	tests["SampleDaemonSet"] = sampleDaemonSetJoins
	tests["TwoOnOneMachineHaveDifferentIDs"] = twoAgentsOnOneMachineHaveDifferentIDs
	subtests(t, tests)
}

func TestSidecars(t *testing.T) {
	install(t)
	subtests(t, map[string]func(*testing.T){
		"SidecarServesItsOwnPodAloneAndLeaves": sidecarServesItsOwnPodAloneAndLeaves,
		"JobWithASidecarCompletesAndLeaves":    jobWithASidecarCompletesAndLeaves,
		"ForceDeletedSidecarRejoinsUnderItsID": forceDeletedSidecarRejoinsUnderItsID,
	})
}

func TestThirtySidecarsShareOneNodeThroughAWebhookRestart(t *testing.T) {
	install(t)
	thirtySidecarsShareOneNode(t)
}

func TestWebhookDisturbances(t *testing.T) {
	install(t)
	t.Run("RollingUpgradeFailsNoPod", rollingUpgradeFailsNoPod)
	t.Run("CARotationFailsNoPod", caRotationFailsNoPod)
	t.Run("LossOfOneReplicaFailsNoPod", lossOfOneReplicaFailsNoPod)
	t.Run("ClearedCABundleIsRestored", clearedCABundleIsRestored)
	t.Run("OutageBlocksOnlyOptedInNamespacesAndEnds", outageBlocksOnlyOptedInNamespacesAndEnds)
}

func TestLostNodeLeavesAWorkingWebhookAndNoTokens(t *testing.T) {
	install(t)
	lostNodeLeavesAWorkingWebhookAndNoTokens(t)
}

func TestUninstallBlocksNothingAndRemoveTakesOnlyWhatIsOurs(t *testing.T) {
	install(t)
	uninstallBlocksNothingAndRemoveTakesOnlyWhatIsOurs(t)
}

// The other choice of each: jwt logins, auto_encrypt, and a webhook certificate issued by someone else.
func TestInstallWithJWTAndHTTPS(t *testing.T) {
	cutOffTheAPIServer(t)
	ca := harness.Must(harness.NewCA("cert-manager's issuer"))(t)
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(caFile, ca.PEM, 0o600))
	issue(t, ca)
	install(t, "--set", "authMethod.type=jwt,global.tls.enableAutoEncrypt=true,webhook.tls.secretName="+ownSecret,
		"--set-file", "webhook.tls.caBundle="+caFile)

	subtests(t, map[string]func(*testing.T){
		"PodLogsInWithNoRouteToTheAPIServer":      podLogsInByJWT,
		"RegistersOnlyItsOwnServiceByHTTPS":       func(t *testing.T) { registersOnlyItsOwnService(t, "https", contract.HTTPSPort) },
		"SidecarServesItsOwnPodAloneAndLeaves":    sidecarServesItsOwnPodAloneAndLeaves,
		"OwnAgentJoins":                           func(t *testing.T) { ownAgentJoins(t, "entrypoint", "host-port", 8341) },
		"RenewedCertificateIsServedWithNoRestart": func(t *testing.T) { renewedCertificateIsServedWithoutARestart(t, ca) },
	})
}
