package harness

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (p *Pod) volumeDir(name string) string { return filepath.Join(p.dir, "volumes", name) }

// fill makes a volume. Of a projected one it writes the tokens alone.
func (p *Pod) fill(ctx context.Context, volume corev1.Volume) error {
	dir := p.volumeDir(volume.Name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	switch {
	case volume.EmptyDir != nil:
		return nil
	case volume.Secret != nil:
		return p.fillSecret(ctx, dir, volume.Secret)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.ServiceAccountToken == nil {
				continue
			}
			token, err := p.node.kube.PodToken(ctx, p.Pod, *source.ServiceAccountToken)
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(dir, source.ServiceAccountToken.Path), []byte(token), 0o600); err != nil {
				return err
			}
		}
		return nil
	}
	return errors.New("the stand-in kubelet has only emptyDir, secret and projected volumes")
}

func (p *Pod) fillSecret(ctx context.Context, dir string, source *corev1.SecretVolumeSource) error {
	secret, err := p.node.kube.Client.CoreV1().Secrets(p.Namespace).Get(ctx, source.SecretName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	items := source.Items
	if len(items) == 0 {
		for key := range secret.Data {
			items = append(items, corev1.KeyToPath{Key: key, Path: key})
		}
	}
	for _, item := range items {
		data, ok := secret.Data[item.Key]
		if !ok {
			return errors.New("the Secret has no key " + item.Key)
		}
		if err := os.WriteFile(filepath.Join(dir, item.Path), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// hostPath says where a container's path is: in its innermost mount, or else
// in a directory that stands for its own file system.
func (p *Pod) hostPath(container *corev1.Container, path string) string {
	if mount := innermostMount(container, path); mount != nil {
		return filepath.Join(p.volumeDir(mount.Name), mount.SubPath, strings.TrimPrefix(path, mount.MountPath))
	}
	return filepath.Join(p.dir, "containers", container.Name, path)
}

func innermostMount(container *corev1.Container, path string) (found *corev1.VolumeMount) {
	for i, mount := range container.VolumeMounts {
		if within(path, mount.MountPath) && (found == nil || len(mount.MountPath) > len(found.MountPath)) {
			found = &container.VolumeMounts[i]
		}
	}
	return found
}

func within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

var absolutePath = regexp.MustCompile(`(^|[\s="'])(/[\w./-]+)`)

// rewritePaths replaces the paths in text that are mounted or under /consul.
// One that lacks its mount then names a missing file, as it would in a pod.
func (p *Pod) rewritePaths(container *corev1.Container, text string) string {
	return absolutePath.ReplaceAllStringFunc(text, func(match string) string {
		start := strings.IndexByte(match, '/')
		path := match[start:]
		if !within(path, "/consul") && innermostMount(container, path) == nil {
			return match
		}
		return match[:start] + p.hostPath(container, path)
	})
}
