// SPDX-License-Identifier: GPL-2.0-only
/* A domain's PD. */
#include "core/object.h"
#include "verbs/private.h"

int ucx1_verbs_create_domain(struct ucx1_domain *domain)
{
	struct ucx1_verbs_domain *vdomain;
	struct ib_pd *pd;

	vdomain = ucx1_object_alloc(UCX1_OBJECT_ENGINE, sizeof(*vdomain));
	if (!vdomain)
		return -ENOMEM;
	pd = ib_alloc_pd(domain->device->ibdev, 0);
	if (IS_ERR(pd)) {
		ucx1_object_free(UCX1_OBJECT_ENGINE, vdomain);
		return ucx1_verbs_error(PTR_ERR(pd));
	}
	vdomain->pd = pd;
	xa_init_flags(&vdomain->keys, XA_FLAGS_ACCOUNT);
	mutex_init(&vdomain->bind_lock);
	xa_init_flags(&vdomain->windows, XA_FLAGS_ACCOUNT);
	init_waitqueue_head(&vdomain->binder.completed);
	domain->engine_state = vdomain;
	return 0;
}

void ucx1_verbs_destroy_domain(struct ucx1_domain *domain)
{
	struct ucx1_verbs_domain *vdomain = domain->engine_state;

	ucx1_verbs_destroy_binder(vdomain);
	if (!vdomain->has_leaked_queue)
		ib_dealloc_pd_user(vdomain->pd, NULL);
	xa_destroy(&vdomain->windows);
	xa_destroy(&vdomain->keys);
	mutex_destroy(&vdomain->bind_lock);
	/* A CQ that the driver would not destroy may still call its handler. */
	if (!vdomain->binder.cq)
		ucx1_object_free(UCX1_OBJECT_ENGINE, vdomain);
}
