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
	domain->engine_state = vdomain;
	return 0;
}

void ucx1_verbs_destroy_domain(struct ucx1_domain *domain)
{
	struct ucx1_verbs_domain *vdomain = domain->engine_state;

	if (!vdomain->has_leaked_queue)
		ib_dealloc_pd_user(vdomain->pd, NULL);
	xa_destroy(&vdomain->keys);
	ucx1_object_free(UCX1_OBJECT_ENGINE, vdomain);
}
