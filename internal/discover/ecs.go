package discover

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"github.com/legate-k8s/legate/internal/discover/query"
)

// tasksPerCall is the most that DescribeTasks takes.
const tasksPerCall = 100

func lookUpTasks(ctx context.Context, client *ecs.Client, q query.Query) (servers []query.Server, err error) {
	clusters := []string{q.ECSCluster}
	if q.ECSCluster == "" {
		if clusters, err = listClusters(ctx, client); err != nil {
			return nil, fmt.Errorf("%w. It needs ecs:ListClusters, or ecs_cluster=NAME", err)
		}
	}
	for _, cluster := range clusters {
		tasks, err := runningTasks(ctx, client, cluster, q.ECSFamily)
		if err != nil {
			return nil, fmt.Errorf("%w. It needs ecs:ListTasks and ecs:DescribeTasks on %s", err, cluster)
		}
		for i := range tasks {
			servers = append(servers, taskAddress(&tasks[i], q.Tags))
		}
	}
	return servers, nil
}

func listClusters(ctx context.Context, client *ecs.Client) (clusters []string, err error) {
	err = eachPage(func(token string) (string, error) {
		page, err := client.ListClusters(ctx, &ecs.ListClustersInput{NextToken: optional(token)})
		if err != nil {
			return "", err
		}
		clusters = append(clusters, page.ClusterArns...)
		return aws.ToString(page.NextToken), nil
	})
	return clusters, err
}

func runningTasks(ctx context.Context, client *ecs.Client, cluster, family string) (tasks []types.Task, err error) {
	err = eachPage(func(token string) (string, error) {
		page, err := client.ListTasks(ctx, &ecs.ListTasksInput{
			Cluster: &cluster, Family: optional(family), DesiredStatus: types.DesiredStatusRunning, NextToken: optional(token),
		})
		if err != nil {
			return "", err
		}
		for arns := range slices.Chunk(page.TaskArns, tasksPerCall) {
			described, err := client.DescribeTasks(ctx, &ecs.DescribeTasksInput{
				Cluster: &cluster, Tasks: arns, Include: []types.TaskField{types.TaskFieldTags},
			})
			if err != nil {
				return "", err
			}
			tasks = append(tasks, described.Tasks...)
		}
		return aws.ToString(page.NextToken), nil
	})
	return tasks, err
}

// taskAddress gives no address to a task that does not match.
func taskAddress(task *types.Task, want []query.Tag) query.Server {
	server := query.Server{Name: aws.ToString(task.TaskArn), Zone: aws.ToString(task.AvailabilityZone)}
	tags := map[string]string{}
	for _, tag := range task.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	if !hasTags(tags, want) || aws.ToString(task.DesiredStatus) != string(types.DesiredStatusRunning) {
		return server
	}
	for _, attachment := range task.Attachments {
		for _, detail := range attachment.Details {
			if aws.ToString(detail.Name) == "privateIPv4Address" {
				server.IP = ip(aws.ToString(detail.Value))
				return server
			}
		}
	}
	return server
}
